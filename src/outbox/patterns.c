#include "outbox/patterns.h"

#include "base/text.h"

static void pattern_free(void *pointer)
{
    struct pattern *pattern = pointer;
    g_free(pattern->text);
    g_free(pattern->schema);
    g_free(pattern->table);
    g_free(pattern);
}

static bool is_name_byte(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '$' || c == '*' || c == '?' || (c & 0x80);
}

/* Returns NULL where no name stands at `*at`. */
static char *take_name(const char **at)
{
    g_autoptr(GString) name = g_string_new(NULL);
    const char *c = *at + strspn(*at, " \t");
    if (*c == '"') {
        for (c++; *c != '"' || c[1] == '"'; c += 1 + (*c == '"')) {
            if (!*c)
                return NULL;
            g_string_append_c(name, *c);
        }
        c++;
    } else {
        for (; is_name_byte(*c); c++)
            g_string_append_c(name, g_ascii_tolower(*c));
    }
    *at = c + strspn(c, " \t");
    return name->len > 0 ? g_strdup(name->str) : NULL;
}

static bool take_pattern(const char **at, struct pattern *pattern)
{
    const char *start = *at;
    pattern->table = take_name(at);
    if (pattern->table && **at == '.') {
        ++*at;
        pattern->schema = pattern->table;
        pattern->table = take_name(at);
    }
    if (!pattern->table || (**at && !strchr(",\n", **at)))
        return false;
    pattern->text = g_strchomp(g_strndup(start, (size_t)(*at - start)));
    pattern->is_glob = strpbrk(pattern->text, "*?") != NULL;
    return true;
}

GPtrArray *patterns_parse(const char *text, struct error *err)
{
    g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(pattern_free);
    const char *at = text;
    bool ok = true;
    while (ok && *(at += strspn(at, ", \t\n"))) {
        struct pattern *pattern = g_new0(struct pattern, 1);
        g_ptr_array_add(patterns, pattern);
        text = at;
        ok = take_pattern(&at, pattern);
    }
    if (ok && patterns->len > 0)
        return g_steal_pointer(&patterns);
    error_set(err, ERROR_CONFIG, "\"%.*s\" is not a table's name", (int)strcspn(text, ",\n"), text);
    error_hint(err, "write schema.table, with double quotes as in SQL");
    return NULL;
}

bool patterns_are_many(const GPtrArray *patterns)
{
    return patterns->len > 1 || ((const struct pattern *)patterns->pdata[0])->is_glob;
}

bool pattern_matches(const struct pattern *pattern, const char *schema, const char *table)
{
    return g_pattern_match_simple(pattern->schema ? pattern->schema : "public", schema) &&
           g_pattern_match_simple(pattern->table, table);
}
