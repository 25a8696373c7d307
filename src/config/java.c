#include "config/java.h"

#include "replication/unescape.h"

#define BLANKS " \t\f"

/* Appends one logical line, which backslashes may spread over several. Returns the rest. */
static const char *take_line(const char *at, GString *line)
{
    while (*at && *at != '\n' && *at != '\r') {
        if (at[0] == '\\' && (at[1] == '\n' || at[1] == '\r')) {
            at += at[1] == '\r' && at[2] == '\n' ? 3 : 2;
            at += strspn(at, BLANKS);
            continue;
        }
        if (at[0] == '\\' && at[1])
            g_string_append_c(line, *at++);
        g_string_append_c(line, *at++);
    }
    return at;
}

/* Takes a run of \uXXXX at once, so that surrogate pairs stay together. */
static size_t take_unicode(const char *at, GString *out)
{
    size_t size = 0;
    while (at[size] == '\\' && at[size + 1] == 'u' &&
           strspn(at + size + 2, "0123456789abcdefABCDEF") >= 4)
        size += 6;
    g_autofree char *text = g_malloc(size + 1);
    g_string_append_len(out, text, unescape_json((struct slice){at, size}, text) - text);
    return size;
}

/* Unescapes up to one of `enders`, and leaves `*cursor` there. */
static char *take_text(const char **cursor, const char *enders)
{
    static const char controls[256] = {['t'] = '\t', ['n'] = '\n', ['r'] = '\r', ['f'] = '\f'};
    GString *out = g_string_new(NULL);
    const char *at = *cursor;
    while (*at && !strchr(enders, *at)) {
        size_t unicode = *at == '\\' ? take_unicode(at, out) : 0;
        if (unicode) {
            at += unicode;
        } else if (*at != '\\') {
            g_string_append_c(out, *at++);
        } else if (*++at) {
            g_string_append_len(out, controls[(guchar)*at] ? &controls[(guchar)*at] : at, 1);
            at++;
        }
    }
    *cursor = at;
    return g_string_free(out, FALSE);
}

GHashTable *java_properties_parse(const char *text)
{
    GHashTable *properties = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) line = g_string_new(NULL);
    while (*(text += strspn(text, BLANKS "\r\n"))) {
        if (*text == '#' || *text == '!') {
            text += strcspn(text, "\r\n");
            continue;
        }
        text = take_line(text, g_string_truncate(line, 0));
        const char *at = line->str;
        char *key = take_text(&at, BLANKS "=:");
        at += strspn(at, BLANKS);
        if (*at == '=' || *at == ':')
            at += 1 + strspn(at + 1, BLANKS);
        g_hash_table_replace(properties, key, take_text(&at, ""));
    }
    return properties;
}

char *java_jaas_option(const char *entry, const char *name)
{
    const char *blanks = BLANKS "\r\n";
    for (const char *at = entry; *(at += strspn(at, blanks)) && *at != ';';) {
        g_autofree char *word = take_text(&at, BLANKS "\r\n=;");
        at += strspn(at, blanks);
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, blanks);
        char quote[2] = "";
        if (*at == '"' || *at == '\'')
            *quote = *at++;
        g_autofree char *value = take_text(&at, *quote ? quote : BLANKS "\r\n;");
        at += *quote && *at;
        if (strcmp(word, name) == 0)
            return g_steal_pointer(&value);
    }
    return NULL;
}
