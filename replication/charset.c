#include "replication/charset.h"

/* The first character of `text`, which is not ASCII, or 0. */
static gunichar first_character(const struct charset *charset, const char *text, size_t size)
{
    if (!charset->is_unknown)
        return charset->upper[(unsigned char)*text - 128];
    gunichar character = g_utf8_get_char_validated(text, (gssize)size);
    return g_unichar_validate(character) ? character : 0;
}

bool charset_decode(const struct charset *charset, struct slice text, GString *out)
{
    bool whole = true;
    for (size_t at = 0; at < text.size;) {
        unsigned char byte = (unsigned char)text.data[at];
        gunichar character =
            byte < 128 ? 0 : first_character(charset, text.data + at, text.size - at);
        if (byte < 128) {
            g_string_append_c(out, (char)byte);
        } else if (character) {
            g_string_append_unichar(out, character);
        } else {
            g_string_append_printf(out, "\\x%02x", byte);
            whole = false;
        }
        at += character && charset->is_unknown ? (size_t)g_unichar_to_utf8(character, NULL) : 1;
    }
    return whole;
}

char *charset_decode_name(const struct charset *charset, struct slice name)
{
    if (!charset)
        return g_strndup(name.data, name.size);
    GString *out = g_string_new(NULL);
    charset_decode(charset, name, out);
    return g_string_free(out, FALSE);
}

char *charset_encode(const struct charset *charset, const char *text)
{
    if (!charset || charset->is_unknown)
        return g_strdup(text);
    GString *out = g_string_new(NULL);
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        size_t byte = character < 128 ? character : '?';
        for (size_t i = 0; character >= 128 && i < G_N_ELEMENTS(charset->upper); i++) {
            if (charset->upper[i] == character)
                byte = 128 + i;
        }
        g_string_append_c(out, (char)byte);
    }
    return g_string_free(out, FALSE);
}
