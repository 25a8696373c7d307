/* A schema, then bytes that are tried as JSON, as Avro and as Protobuf. What is decoded is JSON. */
#include "avro/decoder.h"
#include "avro/encoder.h"
#include "base/json.h"
#include "fuzz.h"
#include "registry/protobuf.h"

static void decode(const struct avro_schema *schema, struct slice bytes)
{
    g_autoptr(GString) json = g_string_new(NULL);
    struct error err;
    if (avro_decode(schema, bytes, json, &err))
        g_assert(json_check((struct slice){json->str, json->len}, &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {(const char *)data, size};
    struct slice text = next_piece(&rest);
    g_autoptr(GString) bytes = g_string_new(NULL);

    GUARD(avro_schemas_free) struct avro_schemas *schemas = avro_schemas_new();
    GUARD(avro_encoder_free) struct avro_encoder *encoder = avro_encoder_new();
    struct error err;
    const struct avro_schema *schema = avro_schemas_add(schemas, text, &err);
    if (schema)
        decode(schema, rest);
    if (schema && avro_encode(encoder, schema, rest, bytes, &err))
        decode(schema, (struct slice){bytes->str, bytes->len});

    g_autofree char *proto = g_strndup(text.data, text.size);
    g_autofree char *message = g_strndup(rest.data, rest.size);
    if (protobuf_append_indexes(g_string_truncate(bytes, 0), proto, message))
        g_assert(protobuf_take_indexes(&(struct slice){bytes->str, bytes->len}));
    if (protobuf_take_indexes(&rest))
        protobuf_is_well_formed(rest);
    return 0;
}
