#include "format/debezium/expand.h"

#include "format/debezium/java_text.h"
#include "format/debezium/schema.h"
#include "replication/unescape.h"

struct writer {
    GString *out;
    bool json; /* else as Java's toString() */
    size_t most_bytes;
    GString *name; /* scratch space */
};

static bool append_value(struct writer *writer, const struct schema *schema, struct slice value);

static bool is_surrogate_escape(const char *at)
{
    return at[1] == 'u' && g_ascii_tolower(at[2]) == 'd' && g_ascii_xdigit_value(at[3]) >= 8;
}

/* Surrogates stay escaped, so half a pair, which UTF-8 cannot hold, passes too. */
static void append_string(struct writer *writer, struct slice string)
{
    const char *end = string.data + string.size - 1;
    g_string_append_c(writer->out, '"');
    for (const char *at = string.data + 1; at < end;) {
        const char *escape = memchr(at, '\\', (size_t)(end - at));
        java_append_escaped(writer->out,
                            (struct slice){at, (size_t)((escape ? escape : end) - at)});
        if (!escape)
            break;
        at = escape + (escape[1] == 'u' ? 6 : 2);
        if (is_surrogate_escape(escape)) {
            g_string_append(writer->out, "\\u");
            for (int i = 2; i < 6; i++)
                g_string_append_c(writer->out, g_ascii_toupper(escape[i]));
        } else {
            char plain[8];
            char *plain_end = unescape_json((struct slice){escape, (size_t)(at - escape)}, plain);
            java_append_escaped(writer->out, (struct slice){plain, (size_t)(plain_end - plain)});
        }
    }
    g_string_append_c(writer->out, '"');
}

static bool append_array(struct writer *writer, const struct schema *schema, struct slice array)
{
    g_string_append_c(writer->out, '[');
    const char *comma = "";
    for (struct json_items item = json_items(array); json_next(&item);
         comma = writer->json ? "," : ", ") {
        g_string_append(writer->out, comma);
        if (!append_value(writer, schema->item, item.value))
            return false;
    }
    g_string_append_c(writer->out, ']');
    return true;
}

static bool append_object(struct writer *writer, const struct schema *schema, struct slice object)
{
    g_autofree struct slice *values = g_new0(struct slice, schema->count + 1);
    for (struct json_items item = json_items(object); json_next(&item);) {
        json_append_unquoted(g_string_truncate(writer->name, 0), item.name);
        const struct schema_member *member = schema_find(schema, slice_of_string(writer->name));
        if (member)
            values[member->position] = item.value;
    }
    GString *out = g_string_append(writer->out, writer->json ? "{" : "Struct{");
    size_t start = out->len;
    for (const struct schema_member *member = schema->first; member; member = member->next) {
        struct slice value = values[member->position];
        if (!member->schema || (json_type_of(value) == JSON_NULL && !writer->json))
            continue;
        g_string_append(out, out->len > start ? "," : "");
        (writer->json ? java_append_string : append_slice)(out, member->name);
        g_string_append_c(out, writer->json ? ':' : '=');
        if (!append_value(writer, member->schema, value))
            return false;
    }
    g_string_append_c(out, '}');
    return true;
}

/* False where the value does not fit the schema, or there is no more room. */
static bool append_value(struct writer *writer, const struct schema *schema, struct slice value)
{
    if (writer->out->len >= writer->most_bytes)
        return false;
    if (json_type_of(value) == JSON_NULL) {
        g_string_append(writer->out, "null");
        return !schema->is_merged;
    }
    if (schema_type_of(value) != schema->type ||
        (schema->type == SCHEMA_DOUBLE && is_huge_integer(value)))
        return false;
    if (schema->type == SCHEMA_ARRAY)
        return append_array(writer, schema, value);
    if (schema->type == SCHEMA_OBJECT)
        return append_object(writer, schema, value);

    if (schema->type == SCHEMA_STRING && writer->json)
        append_string(writer, value);
    else if (schema->type == SCHEMA_DOUBLE) /* the object around the number ends strtod() */
        java_append_floating(writer->out, strtod(value.data, NULL), false, writer->json);
    else if (slice_is(value, "-0"))
        g_string_append_c(writer->out, '0');
    else
        json_append_unquoted(writer->out, value);
    return true;
}

/* Cuts off what follows the object that `text` starts with, as Jackson never looks at it. Returns
 * the greatest depth. */
static size_t cut_after_object(struct slice *text)
{
    size_t depth = 0;
    size_t deepest = 0;
    bool quoted = false;
    for (size_t i = 0; i < text->size; i++) {
        char c = text->data[i];
        if (quoted) {
            i += c == '\\';
            quoted = c != '"';
        } else if (c == '{' || c == '[') {
            depth++;
            deepest = MAX(deepest, depth);
        } else if ((c == '}' || c == ']') && --depth == 0) {
            text->size = i + 1;
        } else {
            quoted = c == '"';
        }
    }
    return deepest;
}

bool expand_payload(const struct field *payload, struct slice text, enum converter converter,
                    struct expansion *out, struct arena *arena, struct error *err)
{
    g_string_truncate(out->value, 0);
    g_string_truncate(out->schema, 0);
    if (text.size == 0 || text.data[0] != '{')
        return true;
    if (cut_after_object(&text) > JSON_MAX_DEPTH)
        return FAIL(err, ERROR_BAD_EVENT, "the payload is nested deeper than %d levels",
                    JSON_MAX_DEPTH);
    struct error not_json;
    struct slice object;
    if (!json_read(text, &object, &not_json))
        return true;
    g_autoptr(GString) name = g_string_new(NULL);

    /* Objects in an array each get the members of all, so the result can grow with the square. */
    struct writer writer = {out->value, converter_is_json(converter), (16 << 20) + 4 * text.size,
                            name};
    struct schemas schemas = {payload->config, arena};
    struct schema *schema = NULL;
    bool fits =
        schema_infer(&schemas, object, &schema) && schema && append_value(&writer, schema, object);
    if (fits && converter == CONVERTER_JSON_SCHEMA)
        schema_append(schema, payload->column->name, writer.most_bytes, out->schema);
    schemas_clear(&schemas);
    if (schemas.member_count > SCHEMAS_MAX_MEMBERS)
        return FAIL(err, ERROR_BAD_EVENT,
                    "the payload has more than %d different members to expand",
                    SCHEMAS_MAX_MEMBERS);
    if (MAX(out->value->len, out->schema->len) >= writer.most_bytes)
        return FAIL(err, ERROR_BAD_EVENT, "expanding the payload takes more than %zu bytes",
                    writer.most_bytes);
    if (!fits)
        g_string_truncate(out->value, 0);
    return true;
}
