#include "config/ini.h"

#include <string.h>

/* g_strstrip() leaves a vertical tab. */
#define BLANKS " \t\v\f"

static char *strip(char *text)
{
    text += strspn(text, BLANKS);
    size_t size = strlen(text);
    while (size > 0 && strchr(BLANKS, text[size - 1]))
        text[--size] = '\0';
    return text;
}

static bool is_blank_or_comment(const char *stripped)
{
    return !*stripped || *stripped == ';' || *stripped == '#';
}

static bool read_section(char *line, const char **section, struct error *err)
{
    char *end = strchr(line, ']');
    if (!end)
        return FAIL(err, ERROR_CONFIG, "expected [section] or key = value");
    /* \s also matches the no-break spaces that copied text brings. */
    if (g_regex_match_simple("^\\s*[^\\s;#]", end + 1, 0, 0))
        return FAIL(err, ERROR_CONFIG, "text follows the [section]");
    *end = '\0';
    *section = line + 1;
    return true;
}

bool ini_parse(const char *text, ini_visit_fn *visit, void *context, int *line, struct error *err)
{
    /* A file that was saved with a byte order mark twice still has one. */
    g_autofree char *copy = g_strdup(g_str_has_prefix(text, "\uFEFF") ? text + 3 : text);
    const char *section = "";
    char *rest = copy;
    for (*line = 1; rest; ++*line) {
        char *content = strip(strsep(&rest, "\n"));
        if (is_blank_or_comment(content))
            continue;
        if (*content == '[') {
            if (!read_section(content, &section, err))
                return false;
            continue;
        }
        char *key = strsep(&content, "=:");
        if (!content)
            return FAIL(err, ERROR_CONFIG, "expected [section] or key = value");
        if (!visit(context, section, strip(key), strip(content)))
            return false;
    }
    return true;
}
