#include "format/debezium/value.h"

#include "format/debezium/java_text.h"

static void begin_with_schema(GString *out, struct slice schema)
{
    append_slice(g_string_append(out, "{\"schema\":"), schema);
    g_string_append(out, "},\"payload\":");
}

/* The result is NULL, `text` itself or `out`. */
static struct slice convert(const struct placed *placed, struct slice text, GString *out,
                            struct arena *arena)
{
    if (!converter_is_json(placed->converter) && (!text.data || placed->field.kind == FIELD_TEXT))
        return text;
    g_string_truncate(out, 0);
    if (placed->converter == CONVERTER_JSON_SCHEMA)
        begin_with_schema(out, slice_of_string(placed->field.schema));
    field_append(&placed->field, text, placed->converter, out, arena);
    if (placed->converter == CONVERTER_JSON_SCHEMA)
        g_string_append_c(out, '}');
    return slice_of_string(out);
}

bool convert_column(struct router *router, const struct placed *placed, const struct slice *row,
                    struct slice *bytes, struct arena *arena, struct error *err)
{
    if (!field_read(&placed->field, row, bytes, err))
        return false;
    *bytes = convert(placed, *bytes, router->scratch, arena);
    if (bytes->data == router->scratch->str)
        *bytes = arena_copy(arena, *bytes);
    return true;
}

struct slice convert_header_text(struct router *router, struct slice text, struct arena *arena)
{
    enum converter converter = debezium_header_converter(router->config);
    if (!converter_is_json(converter))
        return text;
    GString *out = g_string_truncate(router->scratch, 0);
    if (converter == CONVERTER_JSON_SCHEMA)
        begin_with_schema(out, slice_of("{\"type\":\"string\",\"optional\":false"));
    java_append_string(out, text);
    g_string_append(out, converter == CONVERTER_JSON_SCHEMA ? "}" : "");
    return arena_copy(arena, slice_of_string(out));
}

static void append_member_schema(GString *out, const GString *schema, const char *name)
{
    append_slice(out, slice_of_string(schema));
    java_append_string(g_string_append(out, ",\"field\":"), slice_of(name));
    g_string_append_c(out, '}');
}

static struct slice envelope_schema(struct router *router, struct slice prefix, struct slice route)
{
    GString *out = g_string_assign(router->scratch, "{\"type\":\"struct\",\"fields\":[");
    const struct expansion *expansion = &router->expansion;
    append_member_schema(out,
                         expansion->value->len ? expansion->schema : router->payload.field.schema,
                         router->payload.name);
    for (guint i = 0; i < router->members->len; i++) {
        const struct placed *member = &g_array_index(router->members, struct placed, i);
        append_member_schema(g_string_append_c(out, ','), member->field.schema, member->name);
    }
    g_string_append(out, "],\"optional\":false,\"name\":\"");
    /* A message comes from no table, and Debezium then names the schema by the route alone. */
    if (!router->table->schema) {
        java_append_escaped(out, route);
        return slice_of_string(g_string_append_c(out, '"'));
    }
    const struct slice parts[] = {prefix, slice_of(router->table->schema),
                                  slice_of(router->table->name), route};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        java_append_escaped(out, parts[i]);
        g_string_append_c(out, '.');
    }
    return slice_of_string(g_string_append(out, "Value\""));
}

/* Java's toString() leaves out a member that is null. Returns whether a value must follow. */
static bool begin_member(GString *out, size_t start, const struct placed *member, struct slice text)
{
    bool json = converter_is_json(member->converter);
    if (!json && !text.data)
        return false;
    g_string_append(out, out->len > start ? "," : "");
    (json ? java_append_string : append_slice)(out, slice_of(member->name));
    g_string_append_c(out, json ? ':' : '=');
    return true;
}

static bool append_envelope(struct router *router, const struct slice *row, struct slice text,
                            struct arena *arena, struct error *err)
{
    const struct placed *member = &router->payload;
    GString *out =
        g_string_append(router->value, converter_is_json(member->converter) ? "{" : "Struct{");
    size_t start = out->len;
    if (begin_member(out, start, member, text)) {
        if (router->expansion.value->len)
            append_slice(out, slice_of_string(router->expansion.value));
        else
            field_append(&member->field, text, member->converter, out, arena);
    }
    for (guint i = 0; i < router->members->len; i++) {
        member = &g_array_index(router->members, struct placed, i);
        if (!field_read(&member->field, row, &text, err))
            return false;
        if (begin_member(out, start, member, text))
            field_append(&member->field, text, member->converter, out, arena);
    }
    g_string_append_c(out, '}');
    return true;
}

/* As Java's trim() sees it. Bytes are never blank, but their empty text is. */
static bool is_blank(const struct field *field, struct slice text)
{
    if (field->kind == FIELD_BYTES_AS_TEXT && slice_is(text, "\\x"))
        return true;
    while (text.size && (guchar)text.data[text.size - 1] <= ' ')
        text.size--;
    return text.size == 0;
}

bool convert_value(struct router *router, const struct slice *row, struct slice prefix,
                   struct slice route, struct slice *bytes, struct arena *arena, struct error *err)
{
    const struct placed *payload = &router->payload;
    struct expansion *expansion = &router->expansion;
    struct slice text;
    if (!field_read(&payload->field, row, &text, err))
        return false;
    *bytes = (struct slice){0};
    if (router->config->tombstone_on_empty && is_blank(&payload->field, text))
        return true;
    if (router->config->expand_json &&
        !expand_payload(&payload->field, text, payload->converter, expansion, arena, err))
        return false;
    if (!router->has_envelope && expansion->value->len == 0) {
        *bytes = convert(payload, text, router->value, arena);
        return true;
    }

    GString *out = g_string_truncate(router->value, 0);
    bool with_schema = payload->converter == CONVERTER_JSON_SCHEMA;
    if (with_schema)
        begin_with_schema(out, router->has_envelope ? envelope_schema(router, prefix, route)
                                                    : slice_of_string(expansion->schema));
    if (!router->has_envelope)
        append_slice(out, slice_of_string(expansion->value));
    else if (!append_envelope(router, row, text, arena, err))
        return false;
    *bytes = slice_of_string(g_string_append(out, with_schema ? "}" : ""));
    return true;
}
