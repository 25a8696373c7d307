#include "import/globs.h"

#include <string.h>

enum {
    MAX_DEPTH = 10,
    MAX_GLOBS = 5000,
    MAX_GLOB_BYTES = 300,
};

struct parser {
    const char *at;
    int depth;
    bool is_exact;
};

static GPtrArray *parse_alternatives(struct parser *parser);

static GPtrArray *list_of(const char *glob)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(list, g_strdup(glob));
    return list;
}

static bool skip(struct parser *parser, const char *text)
{
    if (!g_str_has_prefix(parser->at, text))
        return false;
    parser->at += strlen(text);
    return true;
}

static GPtrArray *parse_group(struct parser *parser)
{
    if (++parser->depth > MAX_DEPTH || (!skip(parser, "?:") && *parser->at == '?'))
        return NULL;
    g_autoptr(GPtrArray) globs = parse_alternatives(parser);
    parser->depth--;
    return skip(parser, ")") ? g_steal_pointer(&globs) : NULL;
}

static GPtrArray *any_character(struct parser *parser)
{
    parser->is_exact = false;
    return list_of("?");
}

/* One character, class or group, without its quantifier. */
static GPtrArray *parse_atom(struct parser *parser)
{
    if (skip(parser, "(?i)") || skip(parser, "^") || skip(parser, "$"))
        return list_of("");
    if (skip(parser, "("))
        return parse_group(parser);
    if (skip(parser, "[.]"))
        return list_of(".");
    if (skip(parser, "[^.]") || skip(parser, "[^\\.]"))
        return list_of("?");
    if (skip(parser, "\\d") || skip(parser, "\\w") || skip(parser, "\\S"))
        return any_character(parser);
    if (*parser->at == '[' && strchr(parser->at, ']')) {
        parser->at = strchr(parser->at, ']') + 1;
        return any_character(parser);
    }
    bool is_escaped = skip(parser, "\\");
    if (strchr("*+?[{\\\"", *parser->at) || (is_escaped && g_ascii_isalnum(*parser->at)))
        return NULL;
    const char *start = parser->at;
    parser->at = g_utf8_find_next_char(start, NULL);
    g_autofree char *character = g_strndup(start, (size_t)(parser->at - start));
    return list_of(character);
}

static GPtrArray *parse_repetition(struct parser *parser)
{
    bool is_any = *parser->at == '.' || g_str_has_prefix(parser->at, "[^.]");
    g_autoptr(GPtrArray) atom = parse_atom(parser);
    if (!atom)
        return NULL;
    if (skip(parser, "?")) {
        g_ptr_array_insert(atom, 0, g_strdup(""));
        return g_steal_pointer(&atom);
    }
    const char *count_end = *parser->at == '{' ? strchr(parser->at, '}') : NULL;
    if (count_end)
        parser->at = count_end + 1;
    bool needs_one = !count_end && skip(parser, "+");
    if (!count_end && !needs_one && !skip(parser, "*"))
        return g_steal_pointer(&atom);
    (void)skip(parser, "?");
    if (!is_any || count_end)
        parser->is_exact = false;
    const char *text = atom->pdata[0];
    /* People write "outbox*", which in a regular expression repeats only the last letter. */
    if (!count_end && atom->len == 1 && g_ascii_isalpha(text[0]) && !text[1])
        return g_steal_pointer(&atom);
    if (atom->len == 1 && strcmp(text, "_") == 0)
        return list_of("_*");
    return list_of(needs_one ? "?*" : "*");
}

/* Every head followed by every tail. */
static GPtrArray *combine(const GPtrArray *heads, const GPtrArray *tails)
{
    if (heads->len * tails->len > MAX_GLOBS)
        return NULL;
    g_autoptr(GPtrArray) globs = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < heads->len; i++) {
        for (guint j = 0; j < tails->len; j++) {
            if (strlen(heads->pdata[i]) + strlen(tails->pdata[j]) > MAX_GLOB_BYTES)
                return NULL;
            g_ptr_array_add(globs, g_strconcat(heads->pdata[i], tails->pdata[j], NULL));
        }
    }
    return g_steal_pointer(&globs);
}

static GPtrArray *parse_sequence(struct parser *parser)
{
    g_autoptr(GPtrArray) globs = list_of("");
    for (int length = 0; globs && !strchr("|,)", *parser->at); length++) {
        g_autoptr(GPtrArray) heads = g_steal_pointer(&globs);
        g_autoptr(GPtrArray) tails = parse_repetition(parser);
        if (tails && length < MAX_GLOB_BYTES)
            globs = combine(heads, tails);
    }
    return g_steal_pointer(&globs);
}

static GPtrArray *parse_alternatives(struct parser *parser)
{
    g_autoptr(GPtrArray) globs = g_ptr_array_new_with_free_func(g_free);
    do {
        parser->at += strspn(parser->at, " \t\r\n");
        GPtrArray *more = parse_sequence(parser);
        if (!more)
            return NULL;
        g_ptr_array_extend_and_steal(globs, more);
        if (globs->len > MAX_GLOBS)
            return NULL;
    } while (skip(parser, "|") || skip(parser, ","));
    return g_steal_pointer(&globs);
}

bool globs_from_regexes(const char *list, GPtrArray *globs, bool *is_exact)
{
    struct parser parser = {.at = list, .is_exact = true};
    g_autoptr(GPtrArray) parsed = parse_alternatives(&parser);
    if (!parsed || *parser.at)
        return false;
    for (guint i = 0; i < parsed->len; i++) {
        if (*g_strstrip(parsed->pdata[i]))
            g_ptr_array_add(globs, g_strdup(parsed->pdata[i]));
    }
    if (!parser.is_exact)
        *is_exact = false;
    return true;
}
