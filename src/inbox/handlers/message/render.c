#include "inbox/handlers/message/render.h"

#include "inbox/handlers/message/calendar.h"

enum escape escape_for(const char *content_type)
{
    g_autofree char *type =
        g_strstrip(g_ascii_strdown(content_type, (gssize)strcspn(content_type, ";")));
    if (g_str_has_suffix(type, "/json") || g_str_has_suffix(type, "+json"))
        return ESCAPE_JSON;
    if (strcmp(type, "application/x-www-form-urlencoded") == 0)
        return ESCAPE_PERCENT;
    if (g_str_has_suffix(type, "/html") || g_str_has_suffix(type, "/xml") ||
        g_str_has_suffix(type, "+xml"))
        return ESCAPE_MARKUP;
    return ESCAPE_NONE;
}

/* Where in a JSON text its literal parts have led so far. */
struct json_place {
    bool in_string, after_backslash;
};

static void json_place_advance(struct json_place *place, const char *literal)
{
    for (; *literal; literal++) {
        if (*literal == '"' && !place->after_backslash)
            place->in_string = !place->in_string;
        place->after_backslash = *literal == '\\' && !place->after_backslash;
    }
}

static char *name_of(const char *field)
{
    return g_strchomp(g_strndup(field, strcspn(field, "|")));
}

static const char *fallback_of(const char *field)
{
    const char *bar = strchr(field, '|');
    return bar ? bar + 1 : NULL;
}

/* The stand-ins are wrong wherever a value could be: after a backslash, or as part of a number. */
static bool check_json(const struct template_part *parts, struct error *err)
{
    g_autoptr(GString) sample = g_string_new(parts->literal);
    struct json_place place = {0};
    for (; parts->field; parts++) {
        json_place_advance(&place, parts->literal);
        g_string_append(sample, place.in_string ? "x" : "null");
        g_string_append(sample, parts[1].literal);
    }
    if (json_check((struct slice){sample->str, sample->len}, err))
        return true;
    error_set(err, ERROR_CONFIG, "the template does not yield valid JSON");
    return FAIL_HINT(err, "check its quotes and commas, or set content_type to what it is");
}

/* Text that was meant as a field, and would reach the receiver as it stands. `{ id }` is left
 * alone, since GraphQL has it. */
static bool check_literal(const char *literal, struct error *err)
{
    g_autoptr(GRegex) near_field = g_regex_new(
        "\\{(?:(?:payload|headers)[.|\\[]|(?:id|type|key|topic|source)\\|)[^\\s{}]{0,60}\\}?|"
        "\\{\\s+(?:payload|headers)\\.[\\w.-]+\\s*[|}]|\\{\\{\\s+(?:payload|id|type|key|topic|"
        "source)\\s+\\}\\}",
        G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(near_field, literal, 0, &match))
        return true;
    g_autofree char *found = g_match_info_fetch(match, 0);
    error_set(err, ERROR_CONFIG, "`%s` is not a field, and would be sent as it stands", found);
    return FAIL_HINT(err,
                     "write {payload.NAME} or {payload.NAME|text to use instead}, on one line, "
                     "with no blank after the { and no brace or quote inside");
}

static bool check_parts(const struct template_part *parts, struct error *err)
{
    for (; check_literal(parts->literal, err); parts++) {
        if (!parts->field)
            return true;
        g_autofree char *name = name_of(parts->field);
        if (!field_name_check(name, err))
            return false;
        if (g_str_has_suffix(parts->literal, "{") && parts[1].literal[0] == '}') {
            error_set(err, ERROR_CONFIG, "{{%s}} would be sent with braces around its value", name);
            return FAIL_HINT(err, "write {%s}, or { {%s} } where the braces are meant", name, name);
        }
    }
    return false;
}

struct template_part *render_compile(const char *text, enum escape escape, struct error *err)
{
    struct template_part *parts = template_parse(text);
    if (check_parts(parts, err) && (escape != ESCAPE_JSON || check_json(parts, err)))
        return parts;
    template_free(parts);
    return NULL;
}

static void append_on_one_line(GString *out, struct slice text)
{
    for (const char *at = text.data; at < text.data + text.size; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        bool breaks = g_unichar_iscntrl(character) || character == 0x2028 || character == 0x2029;
        g_string_append_unichar(out, breaks ? ' ' : character);
    }
}

static void append_escaped(GString *out, struct slice text, enum escape escape)
{
    g_autofree char *valid = NULL;
    g_autofree char *escaped = NULL;
    size_t start = out->len;
    switch (escape) {
    case ESCAPE_NONE:
        g_string_append_len(out, text.data, (gssize)text.size);
        break;
    case ESCAPE_LINE:
        append_on_one_line(out, text);
        break;
    case ESCAPE_JSON:
        json_append_string(out, text);
        g_string_erase(g_string_truncate(out, out->len - 1), (gssize)start, 1);
        break;
    case ESCAPE_PERCENT:
        escaped = g_uri_escape_bytes((const guint8 *)text.data, text.size, NULL);
        g_string_append(out, escaped);
        break;
    case ESCAPE_CALENDAR:
        calendar_append_value(out, text);
        break;
    case ESCAPE_MARKUP:
        valid = g_utf8_make_valid(text.data, (gssize)text.size); /* markup cannot hold NUL */
        escaped = g_markup_escape_text(valid, -1);
        g_string_append(out, escaped);
        break;
    }
}

static void append_json_value(GString *out, struct field_value value)
{
    if (value.json.data)
        g_string_append_len(out, value.json.data, (gssize)value.json.size);
    else
        json_append_string(out, value.text);
}

/* {payload.count|0} and {payload.note|null} mean the number and null; other text is a string. */
static void append_json_fallback(GString *out, const char *fallback)
{
    struct error ignored;
    if (json_check(slice_of(fallback), &ignored))
        g_string_append(out, fallback);
    else
        json_append_string(out, slice_of(fallback));
}

static bool append_field(GString *out, const char *field, enum escape escape, bool as_json,
                         struct fields *fields, struct error *err)
{
    g_autofree char *name = name_of(field);
    const char *fallback = fallback_of(field);
    struct field_value value;
    if (!fields_find(fields, name, as_json, &value, err))
        return false;

    bool is_null = value.json.data && json_type_of(value.json) == JSON_NULL;
    bool is_absent = is_null || (!value.json.data && !value.text.data);
    if (is_absent && fallback && as_json) {
        append_json_fallback(out, fallback);
    } else if (is_absent && fallback) {
        append_escaped(out, slice_of(fallback), escape);
    } else if (is_absent && !(is_null && as_json)) {
        error_set(err, ERROR_BAD_EVENT, "{%s} is %s the event", name,
                  is_null ? "null in" : "missing from");
        return FAIL_HINT(err, "where it is optional, write {%s|text to use instead}", name);
    } else if (as_json) {
        append_json_value(out, value);
    } else if (value.json.data) {
        g_autoptr(GString) text = g_string_new(NULL);
        json_append_unquoted(text, value.json);
        append_escaped(out, (struct slice){text->str, text->len}, escape);
    } else {
        append_escaped(out, value.text, escape);
    }
    return true;
}

bool render(const struct template_part *parts, enum escape escape, struct fields *fields,
            GString *out, struct error *err)
{
    struct json_place place = {0};
    for (;; parts++) {
        g_string_append(out, parts->literal);
        if (!parts->field)
            return true;
        json_place_advance(&place, parts->literal);
        bool as_json = escape == ESCAPE_JSON && !place.in_string;
        if (!append_field(out, parts->field, escape, as_json, fields, err))
            return false;
    }
}

void render_sample(const struct template_part *parts, const char *stand_in, GString *out)
{
    for (; parts->field; parts++)
        g_string_append(g_string_append(out, parts->literal), stand_in);
    g_string_append(out, parts->literal);
}
