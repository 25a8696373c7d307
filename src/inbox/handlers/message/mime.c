#include "inbox/handlers/message/mime.h"

enum {
    MOST_PLAIN_BYTES = 400, /* even with every character quoted, below a line's limit of 998 */
    WORD_BYTES = 39, /* 64 characters encoded, which leaves a line room for a header's name */
    LONGEST_BODY_LINE = 76,
};

/* Text that looks like an encoded word is encoded too, or the reader would decode it. */
static bool can_stand_as_it_is(const char *text)
{
    const char *at = text;
    while (g_ascii_isprint(*at))
        at++;
    return !*at && at - text <= MOST_PLAIN_BYTES && !strstr(text, "=?");
}

/* RFC 2047: each word holds whole characters. */
static void append_encoded_words(GString *out, const char *text)
{
    while (*text) {
        const char *end = text;
        while (*end && g_utf8_next_char(end) - text <= WORD_BYTES)
            end = g_utf8_next_char(end);
        g_autofree char *word = g_base64_encode((const guchar *)text, (size_t)(end - text));
        g_string_append_printf(out, "=?UTF-8?B?%s?=%s", word, *end ? "\r\n " : "");
        text = end;
    }
}

void mime_append_text(GString *out, const char *text)
{
    if (can_stand_as_it_is(text))
        g_string_append(out, text);
    else
        append_encoded_words(out, text);
}

void mime_append_name(GString *out, const char *name)
{
    if (!can_stand_as_it_is(name)) {
        append_encoded_words(out, name);
        return;
    }
    g_string_append_c(out, '"');
    for (; *name; name++) {
        if (*name == '"' || *name == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *name);
    }
    g_string_append_c(out, '"');
}

void mime_append_filename(GString *out, const char *name)
{
    if (can_stand_as_it_is(name)) {
        mime_append_name(g_string_append(out, "filename="), name);
        return;
    }
    /* RFC 2231, since a parameter cannot hold encoded words. */
    g_string_append_uri_escaped(g_string_append(out, "filename*=UTF-8''"), name, NULL, FALSE);
}

static gboolean decode_word(const GMatchInfo *match, GString *out, void *unused G_GNUC_UNUSED)
{
    g_autofree char *word = g_match_info_fetch(match, 1);
    gsize size = 0;
    g_autofree guchar *text = word ? g_base64_decode(word, &size) : NULL;
    g_string_append_len(out, (const char *)text, (gssize)size);
    return FALSE;
}

char *mime_readable(const char *header)
{
    g_autoptr(GRegex) encoded =
        g_regex_new("=\\?UTF-8\\?B\\?([^?]*)\\?=(?:\r\n (?==\\?))?|\r\n", 0, 0, NULL);
    return g_regex_replace_eval(encoded, header, -1, 0, 0, decode_word, NULL, NULL);
}

static void append_body_line(GString *out, const char *at, const char *end)
{
    for (int column = 0; at < end; at++) {
        /* Mail servers drop blanks at the end of a line. */
        bool is_plain = g_ascii_isprint(*at) && *at != '=' && !(*at == ' ' && at + 1 == end);
        if (column + (is_plain ? 1 : 3) >= LONGEST_BODY_LINE) {
            g_string_append(out, "=\r\n");
            column = 0;
        }
        if (is_plain && !(*at == '.' && column == 0)) {
            g_string_append_c(out, *at);
            column++;
        } else {
            g_string_append_printf(out, "=%02X", (unsigned char)*at);
            column += 3;
        }
    }
    g_string_append(out, "\r\n");
}

void mime_append_body(GString *out, struct slice text)
{
    const char *end = text.data + text.size;
    for (const char *line = text.data; line < end;) {
        const char *stop = line;
        while (stop < end && *stop != '\r' && *stop != '\n')
            stop++;
        append_body_line(out, line, stop);
        line = stop + (stop < end) + (end - stop >= 2 && stop[0] == '\r' && stop[1] == '\n');
    }
}
