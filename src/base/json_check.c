/* The grammar is checked once, here, so that the readers in json.c can trust the text. */
#include "base/json.h"

struct scan {
    const char *at, *end;
    bool too_deep;
    bool beyond_ascii;
};

static bool take(struct scan *scan, char expected)
{
    if (scan->at == scan->end || *scan->at != expected)
        return false;
    scan->at++;
    return true;
}

static bool take_any(struct scan *scan, const char *set)
{
    while (*set && !take(scan, *set))
        set++;
    return *set != '\0';
}

static void skip_space(struct scan *scan)
{
    while (scan->at < scan->end && (unsigned char)*scan->at <= ' ' && take_any(scan, " \n\r\t"))
        continue;
}

static bool take_token(struct scan *scan, char expected)
{
    skip_space(scan);
    return take(scan, expected);
}

static bool take_word(struct scan *scan, const char *word)
{
    while (*word && take(scan, *word))
        word++;
    return *word == '\0';
}

static bool take_digits(struct scan *scan)
{
    const char *start = scan->at;
    while (scan->at < scan->end && g_ascii_isdigit(*scan->at))
        scan->at++;
    return scan->at > start;
}

static bool take_number(struct scan *scan)
{
    take(scan, '-');
    if ((!take(scan, '0') && !take_digits(scan)) || (take(scan, '.') && !take_digits(scan)))
        return false;
    if (!take_any(scan, "eE"))
        return true;
    take_any(scan, "+-");
    return take_digits(scan);
}

static bool take_escape(struct scan *scan)
{
    if (!take(scan, 'u'))
        return take_any(scan, "\"\\/bfnrt");
    for (int i = 0; i < 4; i++) {
        if (!take_any(scan, "0123456789abcdefABCDEF"))
            return false;
    }
    return true;
}

static void skip_plain_ascii(struct scan *scan)
{
    const char *at = scan->at;
    while (at < scan->end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    scan->at = at;
}

static bool take_string(struct scan *scan)
{
    if (!take_token(scan, '"'))
        return false;
    for (;;) {
        skip_plain_ascii(scan);
        if (scan->at == scan->end || (unsigned char)*scan->at < ' ')
            return false;
        char c = *scan->at++;
        if (c == '"')
            return true;
        if (c != '\\')
            scan->beyond_ascii = true;
        else if (!take_escape(scan))
            return false;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by JSON_MAX_DEPTH */
static bool take_value(struct scan *scan, int depth)
{
    skip_space(scan);
    if (scan->at == scan->end)
        return false;
    char first = *scan->at;
    if (first == '"')
        return take_string(scan);
    if (first == 't' || first == 'f')
        return take_word(scan, first == 't' ? "true" : "false");
    if (first != '{' && first != '[')
        return first == 'n' ? take_word(scan, "null") : take_number(scan);

    scan->too_deep = depth == JSON_MAX_DEPTH;
    if (scan->too_deep)
        return false;
    scan->at++;
    char closer = first == '{' ? '}' : ']';
    if (take_token(scan, closer))
        return true;
    do {
        if (first == '{' && !(take_string(scan) && take_token(scan, ':')))
            return false;
        if (!take_value(scan, depth + 1))
            return false;
    } while (take_token(scan, ','));
    return take(scan, closer);
}

bool json_check(struct slice text, struct error *err)
{
    if (!text.data)
        return FAIL(err, ERROR_BAD_EVENT, "not valid JSON: it is NULL");
    struct scan scan = {text.data, text.data + text.size};
    bool whole = take_value(&scan, 0);
    if (scan.too_deep)
        return FAIL(err, ERROR_BAD_EVENT, "JSON nested deeper than %d levels", JSON_MAX_DEPTH);
    if (whole)
        skip_space(&scan);
    if (!whole || scan.at != scan.end ||
        (scan.beyond_ascii && !g_utf8_validate_len(text.data, text.size, &scan.at)))
        return FAIL(err, ERROR_BAD_EVENT, "not valid JSON at byte %td", scan.at - text.data);
    return true;
}
