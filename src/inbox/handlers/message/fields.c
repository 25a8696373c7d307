#include "inbox/handlers/message/fields.h"

static const struct {
    const char *name;
    size_t offset;
} plain_fields[] = {
    {"id", offsetof(struct fields, id)},         {"type", offsetof(struct fields, type)},
    {"key", offsetof(struct fields, key)},       {"topic", offsetof(struct fields, topic)},
    {"source", offsetof(struct fields, source)}, {"payload", offsetof(struct fields, payload)},
};

enum {
    PLACE_HEADER = G_N_ELEMENTS(plain_fields)
};

#define HEADERS "headers."

bool fields_bind(void *context G_GNUC_UNUSED, const char *path, size_t *name_size, int *place,
                 struct error *err)
{
    /* A header's name may hold dots. */
    if (g_str_has_prefix(path, HEADERS) && path[strlen(HEADERS)]) {
        *name_size = strlen(path);
        *place = PLACE_HEADER;
        return true;
    }
    bool has_path = g_str_has_prefix(path, "payload.");
    for (*place = 0; *place < PLACE_HEADER; (*place)++) {
        if (strcmp(has_path ? "payload" : path, plain_fields[*place].name) == 0)
            return true;
    }
    error_set(err, ERROR_CONFIG, "unknown field {%s}", path);
    return FAIL_HINT(
        err, "the fields are {id}, {type}, {key}, {topic}, {source}, {payload}, {payload.NAME} "
             "and {headers.NAME}; a { with a space after it is plain text");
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

bool fields_read(void *context, const struct template_field *field, struct template_value *value,
                 struct error *err)
{
    struct fields *fields = context;
    *value =
        (struct template_value){.is_json = field->place == PLACE_HEADER || field->starts_with_path};
    if (field->place == PLACE_HEADER)
        return find_in_headers(fields, field->name + strlen(HEADERS), &value->text, err);
    if (!field->starts_with_path) {
        value->text = G_STRUCT_MEMBER(struct slice, fields, plain_fields[field->place].offset);
        return true;
    }
    if (!fields->payload_json.data && !json_read(fields->payload, &fields->payload_json, err))
        return FAIL_PREFIX(err, "{%s} needs a JSON payload", field->label);
    value->text = fields->payload_json;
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
