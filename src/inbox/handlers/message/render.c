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

/* The stand-ins are wrong wherever a value could be: after a backslash, or as part of a number. */
static bool check_json(const struct render_part *parts, struct error *err)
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

static bool compile_part(const struct template_part *part, struct render_part *out,
                         struct error *err)
{
    out->literal = g_strdup(part->literal);
    if (!check_literal(part->literal, err))
        return false;
    if (!part->field)
        return true;
    if (!(out->field = template_field_new(part->field, fields_bind, NULL, err)))
        return false;
    if (!g_str_has_suffix(part->literal, "{") || part[1].literal[0] != '}')
        return true;
    const char *label = out->field->label;
    error_set(err, ERROR_CONFIG, "{{%s}} would be sent with braces around its value", label);
    return FAIL_HINT(err, "write {%s}, or { {%s} } where the braces are meant", label, label);
}

struct render_part *render_compile(const char *text, enum escape escape, struct error *err)
{
    struct template_part *written = template_parse(text);
    size_t count = 1;
    while (written[count - 1].field)
        count++;
    struct render_part *parts = g_new0(struct render_part, count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = compile_part(&written[i], &parts[i], err);
    template_free(written);
    if (ok && (escape != ESCAPE_JSON || check_json(parts, err)))
        return parts;
    render_free(parts);
    return NULL;
}

void render_free(struct render_part *parts)
{
    for (struct render_part *part = parts; part; part = part->field ? part + 1 : NULL) {
        g_free(part->literal);
        if (part->field)
            template_field_free(part->field);
    }
    g_free(parts);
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

/* Outside quotes in JSON, {payload} is the payload's own JSON, and {payload.count|0} and
 * {payload.note|null} mean the number and null. Other text becomes a string. */
static bool append_json_value(GString *out, const struct template_field *field,
                              struct template_value value, struct error *err)
{
    bool is_whole_payload = strcmp(field->label, "payload") == 0;
    if (!value.is_json && (value.is_fallback || is_whole_payload))
        value.is_json = json_read(value.text, &value.text, err);
    if (is_whole_payload && !value.is_json)
        return FAIL_PREFIX(err, "{payload} needs a JSON payload");
    if (value.is_json)
        g_string_append_len(out, value.text.data, (gssize)value.text.size);
    else
        json_append_string(out, value.text);
    return true;
}

static bool append_field(GString *out, const struct template_field *field, enum escape escape,
                         bool as_json, struct fields *fields, struct error *err)
{
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    struct template_value value;
    if (!template_field_read(field, fields_read, fields, &arena, &value, err))
        return false;
    bool is_null = value.is_json && value.text.data && json_type_of(value.text) == JSON_NULL;
    if (!value.text.data || (is_null && !as_json)) {
        error_set(err, ERROR_BAD_EVENT, "{%s} is %s the event", field->label,
                  is_null ? "null in" : "missing from");
        return FAIL_HINT(err, "where it is optional, write {%s|text to use instead}", field->label);
    }
    /* A function such as base64() can give any bytes. */
    if (!value.is_json && !g_utf8_validate_len(value.text.data, value.text.size, NULL))
        return FAIL(err, ERROR_BAD_EVENT, "{%s} is not UTF-8 text", field->label);
    if (as_json)
        return append_json_value(out, field, value, err);
    append_escaped(out, template_value_text(value, &arena), escape);
    return true;
}

bool render(const struct render_part *parts, enum escape escape, struct fields *fields,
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

void render_sample(const struct render_part *parts, const char *stand_in, GString *out)
{
    for (; parts->field; parts++)
        g_string_append(g_string_append(out, parts->literal), stand_in);
    g_string_append(out, parts->literal);
}
