#include "inbox/handlers/message/fields.h"

static const struct {
    const char *name;
    size_t offset;
} plain_fields[] = {
    {"id", offsetof(struct fields, id)},         {"type", offsetof(struct fields, type)},
    {"key", offsetof(struct fields, key)},       {"topic", offsetof(struct fields, topic)},
    {"source", offsetof(struct fields, source)}, {"payload", offsetof(struct fields, payload)},
};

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

static bool find_in_payload(struct fields *fields, const char *name, struct slice *found,
                            struct error *err)
{
    if (!fields->payload_json.data && !json_read(fields->payload, &fields->payload_json, err))
        return FAIL_PREFIX(err, "{%s} needs a JSON payload", name);
    g_auto(GStrv) steps = g_strsplit(name, ".", -1);
    *found = fields->payload_json;
    for (char **step = steps + 1; *step && found->data; step++)
        *found = json_get(*found, *step);
    return true;
}

static bool find_in_headers(const struct fields *fields, const char *name, struct slice *found,
                            struct error *err)
{
    struct slice headers;
    if (!fields->headers.data)
        return true;
    if (!json_read(fields->headers, &headers, err))
        return FAIL_PREFIX(err, "the event's headers");
    *found = json_get(headers, name);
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

char *fields_header(const struct fields *fields, const char *name)
{
    struct slice found = {0};
    struct error ignored;
    if (!find_in_headers(fields, name, &found, &ignored) || json_type_of(found) != JSON_STRING)
        return NULL;
    GString *text = g_string_new(NULL);
    json_append_unquoted(text, found);
    return g_string_free(text, FALSE);
}
