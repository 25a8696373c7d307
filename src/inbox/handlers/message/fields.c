#include "inbox/handlers/message/fields.h"

static const struct {
    const char *name;
    size_t offset;
} plain_fields[] = {
    {"id", offsetof(struct fields, id)},         {"type", offsetof(struct fields, type)},
    {"key", offsetof(struct fields, key)},       {"topic", offsetof(struct fields, topic)},
    {"source", offsetof(struct fields, source)}, {"payload", offsetof(struct fields, payload)},
};

void fields_clear(struct fields *fields)
{
    g_clear_pointer(&fields->parsed_payload, g_free);
    g_clear_pointer(&fields->parsed_headers, g_free);
}

bool field_name_check(const char *name, struct error *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(plain_fields); i++) {
        if (strcmp(name, plain_fields[i].name) == 0)
            return true;
    }
    if (g_regex_match_simple("^(payload(\\.[^.]+)+|headers\\..+)$", name, 0, 0))
        return true;
    error_set(err, ERROR_CONFIG, "unknown field {%s}", name);
    return FAIL_HINT(
        err, "the fields are {id}, {type}, {key}, {topic}, {source}, {payload}, {payload.NAME} "
             "and {headers.NAME}; a { with a space after it is plain text");
}

static const struct json *descend(const struct json *from, const char *step)
{
    guint64 index = 0;
    if (from->type != JSON_ARRAY)
        return json_member(from, step);
    if (!g_ascii_string_to_unsigned(step, 10, 0, G_MAXINT, &index, NULL))
        return NULL;
    const struct json *element = from->first;
    for (; element && index > 0; index--)
        element = element->next;
    return element;
}

static bool find_in_payload(struct fields *fields, const char *name, const struct json **found,
                            struct error *err)
{
    if (!fields->parsed_payload && !(fields->parsed_payload = json_parse(fields->payload, err)))
        return FAIL_PREFIX(err, "{%s} needs a JSON payload", name);
    g_auto(GStrv) steps = g_strsplit(name, ".", -1);
    *found = fields->parsed_payload;
    for (char **step = steps + 1; *step && *found; step++)
        *found = descend(*found, *step);
    return true;
}

static bool find_in_headers(struct fields *fields, const char *name, const struct json **found,
                            struct error *err)
{
    if (!fields->headers.data)
        return true;
    if (!fields->parsed_headers && !(fields->parsed_headers = json_parse(fields->headers, err)))
        return FAIL_PREFIX(err, "the event's headers");
    *found = json_member(fields->parsed_headers, name);
    return true;
}

bool fields_find(struct fields *fields, const char *name, bool as_json, struct field_value *value,
                 struct error *err)
{
    *value = (struct field_value){0};
    if (g_str_has_prefix(name, "headers."))
        return find_in_headers(fields, name + strlen("headers."), &value->json, err);
    if (g_str_has_prefix(name, as_json ? "payload" : "payload."))
        return find_in_payload(fields, name, &value->json, err);
    for (size_t i = 0; i < G_N_ELEMENTS(plain_fields); i++) {
        if (strcmp(name, plain_fields[i].name) == 0)
            value->text = G_STRUCT_MEMBER(struct slice, fields, plain_fields[i].offset);
    }
    return true;
}
