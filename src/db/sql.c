#include "db/sql.h"

static char *quoted(const char *open, const char *text, const char *doubled)
{
    GString *out = g_string_new(open);
    for (; *text; text++) {
        if (strchr(doubled, *text))
            g_string_append_c(out, *text);
        g_string_append_c(out, *text);
    }
    g_string_append_c(out, doubled[0]);
    return g_string_free(out, FALSE);
}

char *sql_identifier(const char *name)
{
    return quoted("\"", name, "\"");
}

char *sql_literal(const char *text)
{
    /* The E form reads the same whatever standard_conforming_strings says. */
    return text ? quoted(strchr(text, '\\') ? "E'" : "'", text, "'\\") : g_strdup("NULL");
}

void sql_array_add(GString *array, struct slice element)
{
    size_t used = array->len - 1;
    g_string_set_size(array, used + 2 * element.size + sizeof ",NULL}");
    char *at = array->str + used;
    if (used > 1)
        *at++ = ',';
    if (element.data) {
        *at++ = '"';
        for (size_t i = 0; i < element.size; i++) {
            if (element.data[i] == '"' || element.data[i] == '\\')
                *at++ = '\\';
            *at++ = element.data[i];
        }
        *at++ = '"';
    } else {
        at = stpcpy(at, "NULL");
    }
    *at++ = '}';
    g_string_truncate(array, (size_t)(at - array->str));
}

char *sql_like_of_glob(const char *glob)
{
    GString *like = g_string_new(NULL);
    for (const char *c = glob; *c; c++) {
        if (strchr("\\%_", *c))
            g_string_append_c(like, '\\');
        g_string_append_c(like, *c == '*' ? '%' : *c == '?' ? '_' : *c);
    }
    return g_string_free(like, FALSE);
}
