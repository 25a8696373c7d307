#include "avro/scalar.h"

#include "avro/binary.h"
#include "avro/number.h"
#include "avro/time.h"
#include "base/arena.h"
#include "base/json.h"

#include <uuid.h>

struct slice scalar_text(struct scalar_encoder *encoder, struct slice value)
{
    if (json_type_of(value) != JSON_STRING)
        return value;
    if (!memchr(value.data, '\\', value.size))
        return (struct slice){value.data + 1, value.size - 2};
    json_append_unquoted(g_string_truncate(encoder->text, 0), value);
    return (struct slice){encoder->text->str, encoder->text->len};
}

static const char *encode_integer(GString *out, const struct avro_schema *schema, struct slice text,
                                  bool is_string)
{
    int64_t most = schema->type == AVRO_INT ? INT32_MAX : INT64_MAX;
    int64_t number = 0;
    const char *problem = is_string && schema->logical_type != AVRO_PLAIN
                              ? avro_time_read(text, schema, &number)
                              : number_read_integer(text, -most - 1, most, &number);
    avro_put_long(out, number);
    return problem;
}

static const char *encode_real(struct scalar_encoder *encoder, bool is_float, struct slice text)
{
    double number = 0;
    const char *problem = number_read_real(text, is_float, encoder->in_default, &number);
    union {
        float single;
        double full;
        uint32_t single_bits;
        uint64_t full_bits;
    } value;
    if (is_float)
        value.single = (float)number;
    else
        value.full = number;
    uint64_t bits = GUINT64_TO_LE(is_float ? value.single_bits : value.full_bits);
    g_string_append_len(encoder->out, (const char *)&bits, is_float ? 4 : 8);
    return problem;
}

static const char *read_uuid(struct slice text, uuid_t uuid)
{
    bool is_uuid = text.size == 36 && uuid_parse_range(text.data, text.data + 36, uuid) == 0;
    return is_uuid ? NULL : "is not a UUID";
}

static const char *read_code_points(struct slice text, GString *bytes)
{
    for (const char *at = text.data; at < text.data + text.size; at = g_utf8_next_char(at)) {
        gunichar code = g_utf8_get_char(at);
        if (code > 0xff)
            return "has a character above U+00FF";
        g_string_append_c(bytes, (char)code);
    }
    return NULL;
}

static const char *read_base64(struct slice text, GString *bytes)
{
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    struct slice decoded;
    if (!arena_decode_base64(&arena, text, &decoded))
        return "is not base64";
    g_string_append_len(bytes, decoded.data, (gssize)decoded.size);
    return NULL;
}

static const char *encode_bytes(struct scalar_encoder *encoder, const struct avro_schema *schema,
                                struct slice text, bool is_string)
{
    GString *bytes = g_string_truncate(encoder->bytes, 0);
    const char *problem = NULL;
    if (encoder->in_default && is_string)
        problem = read_code_points(text, bytes);
    else if (schema->logical_type == AVRO_DECIMAL)
        problem = number_read_decimal(text, schema, bytes);
    else if (schema->logical_type == AVRO_UUID)
        problem = read_uuid(text, (unsigned char *)g_string_set_size(bytes, sizeof(uuid_t))->str);
    else
        problem = read_base64(text, bytes);
    if (problem)
        return problem;
    if (schema->type == AVRO_BYTES)
        avro_put_long(encoder->out, (int64_t)bytes->len);
    else if (bytes->len != schema->size)
        return "has the wrong number of bytes";
    g_string_append_len(encoder->out, bytes->str, (gssize)bytes->len);
    return NULL;
}

static const char *encode_symbol(GString *out, const struct avro_schema *schema, struct slice text)
{
    for (size_t i = 0; i < schema->member_count; i++) {
        if (slice_is(text, schema->members[i].name.data)) {
            avro_put_long(out, (int64_t)i);
            return NULL;
        }
    }
    return "is none of the symbols";
}

const char *scalar_encode(struct scalar_encoder *encoder, const struct avro_schema *schema,
                          struct slice value)
{
    bool is_string = json_type_of(value) == JSON_STRING;
    struct slice text = scalar_text(encoder, value);
    uuid_t uuid;
    switch (schema->type) {
    case AVRO_BOOLEAN:
        g_string_append_c(encoder->out, value.data[0] == 't');
        return NULL;
    case AVRO_INT:
    case AVRO_LONG:
        return encode_integer(encoder->out, schema, text, is_string);
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        return encode_real(encoder, schema->type == AVRO_FLOAT, text);
    case AVRO_BYTES:
    case AVRO_FIXED:
        return encode_bytes(encoder, schema, text, is_string);
    case AVRO_STRING:
        avro_put_bytes(encoder->out, text);
        if (schema->logical_type != AVRO_UUID || encoder->in_default)
            return NULL;
        return read_uuid(text, uuid);
    case AVRO_ENUM:
        return encode_symbol(encoder->out, schema, text);
    default:
        return NULL;
    }
}
