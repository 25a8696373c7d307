#include "avro/decoder.h"

#include "avro/binary.h"
#include "avro/number.h"
#include "avro/time.h"
#include "base/json.h"

#include <uuid.h>

enum {
    /* Nulls take no bytes, so a few bytes can announce an array of any length. */
    JSON_FOR_ANY_RECORD = 1 << 20,
    JSON_PER_BYTE = 64,
};

struct decoder {
    struct slice input;
    GString *out;
    size_t most_bytes; /* of `out` */
    int depth;
    const char *problem;
};

/* json_put_raw() of no text adds only the comma that the next value may need. */
static GString *start_value(struct decoder *decoder)
{
    json_put_raw(decoder->out, NULL, slice_of(""));
    return decoder->out;
}

static bool take_index(struct decoder *decoder, const struct avro_schema *schema,
                       const struct avro_member **member)
{
    int64_t index = 0;
    if (!avro_take_long(&decoder->input, &index) || index < 0 ||
        (uint64_t)index >= schema->member_count)
        return false;
    *member = &schema->members[index];
    return true;
}

/* GLib's check refuses a NUL, which Avro and JSON allow. */
static bool take_string(struct decoder *decoder, struct slice *text)
{
    if (!avro_take_bytes(&decoder->input, text))
        return false;
    const char *end = text->data + text->size;
    for (const char *at = text->data; !g_utf8_validate_len(at, (size_t)(end - at), &at); at++) {
        if (*at != '\0')
            return false;
    }
    return true;
}

static bool decode_integer(struct decoder *decoder, const struct avro_schema *schema)
{
    int64_t number = 0;
    if (!avro_take_long(&decoder->input, &number) ||
        (schema->type == AVRO_INT && (number < INT32_MIN || number > INT32_MAX)))
        return false;
    GString *out = start_value(decoder);
    if (schema->logical_type == AVRO_PLAIN || !avro_time_append(out, schema, number))
        g_string_append_printf(out, "%" G_GINT64_FORMAT, number);
    return true;
}

static bool decode_real(struct decoder *decoder, bool is_float)
{
    struct slice bytes;
    if (!avro_take(&decoder->input, is_float ? 4 : 8, &bytes))
        return false;
    uint64_t bits = 0;
    memcpy(&bits, bytes.data, bytes.size);
    union {
        uint64_t bits;
        double number;
    } full = {GUINT64_FROM_LE(bits)};
    union {
        uint32_t bits;
        float number;
    } single = {(uint32_t)full.bits};
    number_append_real(start_value(decoder), is_float ? single.number : full.number, is_float);
    return true;
}

static bool decode_bytes(struct decoder *decoder, const struct avro_schema *schema)
{
    struct slice bytes;
    if (schema->type == AVRO_FIXED ? !avro_take(&decoder->input, schema->size, &bytes)
                                   : !avro_take_bytes(&decoder->input, &bytes))
        return false;
    if (schema->logical_type == AVRO_DECIMAL)
        return number_append_decimal(start_value(decoder), bytes, schema->scale);
    if (schema->logical_type == AVRO_UUID) {
        char uuid[UUID_STR_LEN];
        uuid_unparse_lower((const unsigned char *)bytes.data, uuid);
        json_put_text(decoder->out, NULL, uuid);
        return true;
    }
    g_autofree char *base64 = g_base64_encode((const guchar *)bytes.data, bytes.size);
    json_put_text(decoder->out, NULL, base64);
    return true;
}

/* A negative count is followed by the block's size in bytes. */
static bool take_block_count(struct decoder *decoder, int64_t *count)
{
    if (!avro_take_long(&decoder->input, count) || *count == INT64_MIN)
        return false;
    if (*count >= 0)
        return true;
    *count = -*count;
    return avro_take_long(&decoder->input, &(int64_t){0});
}

/* NOLINTBEGIN(misc-no-recursion): bounded by AVRO_MAX_DEPTH */
static bool decode(struct decoder *decoder, const struct avro_schema *schema);

static bool decode_record(struct decoder *decoder, const struct avro_schema *record)
{
    json_open(decoder->out, NULL, '{');
    for (size_t i = 0; i < record->member_count; i++) {
        json_put_name(decoder->out, record->members[i].name);
        if (!decode(decoder, record->members[i].schema))
            return false;
    }
    json_close(decoder->out, '}');
    return true;
}

static bool decode_items(struct decoder *decoder, const struct avro_schema *schema)
{
    bool is_map = schema->type == AVRO_MAP;
    json_open(decoder->out, NULL, is_map ? '{' : '[');
    for (int64_t left = 0;; left--) {
        if (left == 0 && !take_block_count(decoder, &left))
            return false;
        if (left == 0)
            break;
        struct slice key;
        if (is_map && !take_string(decoder, &key))
            return false;
        if (is_map)
            json_put_name(decoder->out, key);
        if (!decode(decoder, schema->items))
            return false;
    }
    json_close(decoder->out, is_map ? '}' : ']');
    return true;
}

static bool decode_value(struct decoder *decoder, const struct avro_schema *schema)
{
    const struct avro_member *member = NULL;
    struct slice bytes;
    switch (schema->type) {
    case AVRO_NULL:
        json_put_text(decoder->out, NULL, NULL);
        return true;
    case AVRO_BOOLEAN:
        if (!avro_take(&decoder->input, 1, &bytes) || (uint8_t)bytes.data[0] > 1)
            return false;
        json_put_bool(decoder->out, NULL, bytes.data[0]);
        return true;
    case AVRO_INT:
    case AVRO_LONG:
        return decode_integer(decoder, schema);
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        return decode_real(decoder, schema->type == AVRO_FLOAT);
    case AVRO_BYTES:
    case AVRO_FIXED:
        return decode_bytes(decoder, schema);
    case AVRO_STRING:
        if (!take_string(decoder, &bytes))
            return false;
        json_put_slice(decoder->out, NULL, bytes);
        return true;
    case AVRO_ENUM:
        if (!take_index(decoder, schema, &member))
            return false;
        json_put_slice(decoder->out, NULL, member->name);
        return true;
    case AVRO_UNION:
        return take_index(decoder, schema, &member) && decode(decoder, member->schema);
    case AVRO_RECORD:
        return decode_record(decoder, schema);
    default:
        return decode_items(decoder, schema);
    }
}

static bool decode(struct decoder *decoder, const struct avro_schema *schema)
{
    if (decoder->depth > AVRO_MAX_DEPTH || decoder->out->len > decoder->most_bytes) {
        decoder->problem = decoder->depth > AVRO_MAX_DEPTH
                               ? "is nested deeper than " G_STRINGIFY(AVRO_MAX_DEPTH) " levels"
                               : "would be too large as JSON";
        return false;
    }
    decoder->depth++;
    bool ok = decode_value(decoder, schema);
    decoder->depth--;
    return ok;
}
/* NOLINTEND(misc-no-recursion) */

bool avro_decode(const struct avro_schema *schema, struct slice bytes, GString *out,
                 struct error *err)
{
    struct decoder decoder = {bytes, out, JSON_FOR_ANY_RECORD + JSON_PER_BYTE * bytes.size,
                              .problem = "does not fit its schema"};
    if (decode(&decoder, schema) && decoder.input.size == 0)
        return true;
    return FAIL(err, ERROR_BAD_EVENT, "the Avro data %s, at byte %zu", decoder.problem,
                bytes.size - decoder.input.size);
}
