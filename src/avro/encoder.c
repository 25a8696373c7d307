#include "avro/encoder.h"

#include "avro/binary.h"
#include "avro/decoder.h"
#include "avro/scalar.h"
#include "base/json.h"
#include "base/text.h"

enum {
    /* Unions of records are tried branch by branch, and defaults may hold defaults. Both can
     * multiply at each level, so the work is limited, counted in bytes of JSON visited. */
    WORK_FOR_ANY_PAYLOAD = 4 << 20,
    WORK_PER_BYTE = 128,
    WORK_PER_VALUE = 8,
    MAX_NAME_SHOWN = 64,
};

struct avro_encoder {
    struct scalar_encoder scalars;
    GArray *values; /* of struct slice: a stack, with one for each field of each open record */
    bool drops_unknown_fields;
    int depth;
    int64_t work_left;
    /* Of the last failure. The path is built from the inside out, as the calls return. */
    const char *problem;
    const struct avro_schema *expected; /* may be NULL */
    GString *path;
};

/* How well a schema suits a JSON type. A union takes "12" as a string before it takes it as a long.
 */
enum fit {
    FIT_NONE,
    FIT_AS_TEXT,
    FIT_NATURAL,
};

static enum fit natural_if(bool condition)
{
    return condition ? FIT_NATURAL : FIT_NONE;
}

static enum fit fit_of(const struct avro_schema *schema, enum json_type type)
{
    bool is_decimal = schema->logical_type == AVRO_DECIMAL;
    if (is_decimal || (schema->type >= AVRO_INT && schema->type <= AVRO_DOUBLE)) {
        if (type != JSON_STRING)
            return natural_if(type == JSON_NUMBER);
        return is_decimal || schema->logical_type == AVRO_PLAIN ? FIT_AS_TEXT : FIT_NATURAL;
    }
    switch (schema->type) {
    case AVRO_NULL:
        return natural_if(type == JSON_NULL);
    case AVRO_BOOLEAN:
        return natural_if(type == JSON_BOOL);
    case AVRO_BYTES:
    case AVRO_FIXED:
        return type == JSON_STRING ? FIT_AS_TEXT : FIT_NONE;
    case AVRO_RECORD:
    case AVRO_MAP:
        return natural_if(type == JSON_OBJECT);
    case AVRO_ARRAY:
        return natural_if(type == JSON_ARRAY);
    case AVRO_UNION:
        return FIT_NATURAL;
    default:
        return natural_if(type == JSON_STRING);
    }
}

static const char *wrong_type(struct slice value)
{
    static const char *const phrases[] = {
        [JSON_NULL] = "is null",       [JSON_BOOL] = "is a boolean", [JSON_NUMBER] = "is a number",
        [JSON_STRING] = "is a string", [JSON_ARRAY] = "is an array", [JSON_OBJECT] = "is an object",
    };
    return phrases[json_type_of(value)];
}

static bool refuse(struct avro_encoder *encoder, const struct avro_schema *expected,
                   const char *problem)
{
    encoder->problem = problem;
    encoder->expected = expected;
    g_string_truncate(encoder->path, 0);
    return false;
}

static bool blame_field(struct avro_encoder *encoder, struct slice name)
{
    g_string_insert_len(encoder->path, 0, name.data, (gssize)MIN(name.size, MAX_NAME_SHOWN));
    g_string_prepend_c(encoder->path, '.');
    return false;
}

static struct slice *value_at(struct avro_encoder *encoder, size_t index)
{
    return &g_array_index(encoder->values, struct slice, index);
}

/* Members mostly come in the schema's order, so the search starts at `guess`. */
static size_t find_field(const struct avro_schema *record, struct slice name, size_t guess)
{
    for (size_t tried = 0; tried < record->member_count; tried++, guess++) {
        if (guess >= record->member_count)
            guess = 0;
        struct slice known = record->members[guess].name;
        if (known.size == name.size && memcmp(known.data, name.data, name.size) == 0)
            return guess;
    }
    return record->member_count;
}

static bool gather_fields(struct avro_encoder *encoder, const struct avro_schema *record,
                          struct slice object, size_t first)
{
    size_t field = 0;
    for (struct json_items item = json_items(object); json_next(&item); field++) {
        struct slice name = scalar_text(&encoder->scalars, item.name);
        field = find_field(record, name, field);
        bool is_known = field < record->member_count;
        if (!is_known && encoder->drops_unknown_fields)
            continue;
        if (!is_known || value_at(encoder, first + field)->data) {
            refuse(encoder, NULL, is_known ? "is given twice" : "is not in the schema");
            return blame_field(encoder, name);
        }
        *value_at(encoder, first + field) = item.value;
    }
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by AVRO_MAX_DEPTH */
static bool encode(struct avro_encoder *encoder, const struct avro_schema *schema,
                   struct slice value);

static bool encode_field(struct avro_encoder *encoder, const struct avro_member *field,
                         struct slice value)
{
    if (value.data)
        return encode(encoder, field->schema, value);
    if (!field->default_value.data)
        return refuse(encoder, NULL, "is missing, and has no default");
    bool was_in_default = encoder->scalars.in_default;
    encoder->scalars.in_default = true;
    bool ok = encode(encoder, field->schema, field->default_value);
    encoder->scalars.in_default = was_in_default;
    return ok;
}

static bool encode_record(struct avro_encoder *encoder, const struct avro_schema *record,
                          struct slice object)
{
    guint first = encoder->values->len;
    g_array_set_size(encoder->values, first + (guint)record->member_count);
    bool ok = gather_fields(encoder, record, object, first);
    for (size_t i = 0; ok && i < record->member_count; i++) {
        if (!encode_field(encoder, &record->members[i], *value_at(encoder, first + i)))
            ok = blame_field(encoder, record->members[i].name);
    }
    g_array_set_size(encoder->values, first);
    return ok;
}

/* An array or a map is one block, whose count is known only after its items. */
static bool encode_items(struct avro_encoder *encoder, const struct avro_schema *schema,
                         struct slice container)
{
    GString *out = encoder->scalars.out;
    size_t start = out->len;
    int64_t count = 0;
    for (struct json_items item = json_items(container); json_next(&item); count++) {
        if (item.in_object)
            avro_put_bytes(out, scalar_text(&encoder->scalars, item.name));
        if (encode(encoder, schema->items, item.value))
            continue;
        /* A map's keys are the event's text, which stays out of the log. */
        if (item.in_object)
            return blame_field(encoder, slice_of("*"));
        g_autofree char *index = g_strconcat("[", number_text(count).text, "]", NULL);
        g_string_prepend(encoder->path, index);
        return false;
    }
    if (count > 0) {
        GString *header = g_string_truncate(encoder->scalars.bytes, 0);
        avro_put_long(header, count);
        g_string_insert_len(out, (gssize)start, header->str, (gssize)header->len);
    }
    avro_put_long(out, 0);
    return true;
}

static bool encode_union(struct avro_encoder *encoder, const struct avro_schema *schema,
                         struct slice value)
{
    GString *out = encoder->scalars.out;
    size_t start = out->len;
    int tried = 0;
    for (enum fit fit = FIT_NATURAL; fit > FIT_NONE; fit--) {
        for (size_t i = 0; i < schema->member_count; i++) {
            const struct avro_schema *branch = schema->members[i].schema;
            if (fit_of(branch, json_type_of(value)) != fit)
                continue;
            avro_put_long(g_string_truncate(out, start), (int64_t)i);
            if (encode(encoder, branch, value))
                return true;
            if (encoder->work_left < 0)
                return false;
            tried++;
        }
    }
    if (tried == 0)
        return refuse(encoder, schema, wrong_type(value));
    /* Where only one branch came into question, its own failure says more. */
    return tried > 1 ? refuse(encoder, NULL, "fits no branch of its union") : false;
}

static bool encode(struct avro_encoder *encoder, const struct avro_schema *schema,
                   struct slice value)
{
    encoder->work_left -= (int64_t)(WORK_PER_VALUE + value.size + schema->size);
    if (encoder->work_left < 0)
        return refuse(encoder, NULL, "takes too long to match with the unions and defaults");
    if (fit_of(schema, json_type_of(value)) == FIT_NONE)
        return refuse(encoder, schema, wrong_type(value));
    if (schema->type != AVRO_RECORD && schema->type < AVRO_ARRAY) {
        const char *problem = scalar_encode(&encoder->scalars, schema, value);
        return problem ? refuse(encoder, schema, problem) : true;
    }
    if (encoder->depth == AVRO_MAX_DEPTH)
        return refuse(encoder, NULL,
                      "is nested deeper than " G_STRINGIFY(AVRO_MAX_DEPTH) " levels");
    encoder->depth++;
    bool ok = false;
    if (schema->type == AVRO_RECORD)
        ok = encode_record(encoder, schema, value);
    else if (schema->type == AVRO_UNION)
        ok = encode_union(encoder, schema, value);
    else
        ok = encode_items(encoder, schema, value);
    encoder->depth--;
    return ok;
}
/* NOLINTEND(misc-no-recursion) */

bool avro_encode(struct avro_encoder *encoder, const struct avro_schema *schema, struct slice json,
                 GString *out, struct error *err)
{
    struct slice value;
    if (!json_read(json, &value, err))
        return false;
    encoder->scalars.out = out;
    encoder->work_left = WORK_FOR_ANY_PAYLOAD + WORK_PER_BYTE * (int64_t)json.size;
    if (encode(encoder, schema, value))
        return true;
    if (!encoder->expected)
        return FAIL(err, ERROR_BAD_EVENT, "$%.300s %s", encoder->path->str, encoder->problem);
    return FAIL(err, ERROR_BAD_EVENT, "$%.300s (%s) %s", encoder->path->str,
                avro_type_name(encoder->expected), encoder->problem);
}

bool avro_rewrite(const struct avro_schema *schema, struct slice json, GString *out)
{
    GUARD(avro_encoder_free) struct avro_encoder *encoder = avro_encoder_new();
    g_autoptr(GString) bytes = g_string_new(NULL);
    struct error misfit;
    encoder->drops_unknown_fields = true;
    return avro_encode(encoder, schema, json, bytes, &misfit) &&
           avro_decode(schema, (struct slice){bytes->str, bytes->len}, out, &misfit);
}

struct avro_encoder *avro_encoder_new(void)
{
    struct avro_encoder *encoder = g_new0(struct avro_encoder, 1);
    encoder->scalars.text = g_string_new(NULL);
    encoder->scalars.bytes = g_string_new(NULL);
    encoder->values = g_array_new(FALSE, TRUE, sizeof(struct slice));
    encoder->path = g_string_new(NULL);
    return encoder;
}

void avro_encoder_free(struct avro_encoder *encoder)
{
    g_string_free(encoder->scalars.text, TRUE);
    g_string_free(encoder->scalars.bytes, TRUE);
    g_array_unref(encoder->values);
    g_string_free(encoder->path, TRUE);
    g_free(encoder);
}
