#include "registry/deserializer.h"

#include "avro/binary.h"
#include "avro/decoder.h"
#include "base/json.h"
#include "base/text.h"
#include "registry/client.h"
#include "registry/protobuf.h"

struct deserializer {
    const struct registry_config *options;
    struct registry_client *client;
    GHashTable *schemas; /* by id */
    GString *text;
};

struct deserializer *deserializer_new(const struct config *config)
{
    if (!config->registry.url)
        return NULL;
    struct deserializer *self = g_new(struct deserializer, 1);
    *self = (struct deserializer){&config->registry, registry_client_new(config),
                                  g_hash_table_new_full(g_int_hash, g_int_equal, NULL,
                                                        (GDestroyNotify)registered_schema_free),
                                  g_string_new(NULL)};
    return self;
}

void deserializer_free(struct deserializer *self)
{
    registry_client_free(self->client);
    g_hash_table_unref(self->schemas);
    g_string_free(self->text, TRUE);
    g_free(self);
}

/* No text starts with a zero byte, so a topic can change over to a registry while it is read. */
static bool is_framed(struct slice bytes)
{
    return bytes.size > 0 && bytes.data[0] == '\0';
}

static const struct registered_schema *take_schema(struct deserializer *self, struct slice *bytes,
                                                   struct error *err)
{
    struct slice header;
    uint32_t big_endian = 0;
    if (!avro_take(bytes, 1 + sizeof big_endian, &header)) {
        error_set(err, ERROR_BAD_EVENT, "it is too short to name a schema");
        return NULL;
    }
    memcpy(&big_endian, header.data + 1, sizeof big_endian);
    int32_t id = (int32_t)GUINT32_FROM_BE(big_endian);
    if (id < 0) {
        error_set(err, ERROR_BAD_EVENT, "its schema's id is negative");
        return NULL;
    }
    struct registered_schema *schema = g_hash_table_lookup(self->schemas, &id);
    if (!schema && (schema = registry_fetch_id(self->client, id, err)))
        g_hash_table_insert(self->schemas, &schema->id, schema);
    return schema;
}

static struct slice copy_text(struct deserializer *self, struct arena *arena)
{
    return arena_copy(arena, (struct slice){self->text->str, self->text->len});
}

static const struct registered_schema *unframe(struct deserializer *self, struct slice *bytes,
                                               struct arena *arena, struct error *err)
{
    const struct registered_schema *schema = take_schema(self, bytes, err);
    if (schema && schema->format == SCHEMA_AVRO) {
        if (!avro_decode(schema->avro, *bytes, g_string_truncate(self->text, 0), err))
            return NULL;
        *bytes = copy_text(self, arena);
    } else if (schema && schema->format == SCHEMA_PROTOBUF) {
        if (!protobuf_take_indexes(bytes)) {
            error_set(err, ERROR_BAD_EVENT, "its Protobuf message indexes are malformed");
            return NULL;
        }
        g_autofree char *base64 = g_base64_encode((const guchar *)bytes->data, bytes->size);
        *bytes = arena_copy(arena, slice_of(base64));
    }
    return schema;
}

/* A key that is a JSON string is stored as its text, as it was in the outbox. */
static bool decode_key(struct deserializer *self, struct slice *key, struct arena *arena,
                       struct error *err)
{
    if (!unframe(self, key, arena, err))
        return FAIL_PREFIX(err, "could not read the key");
    struct slice value;
    struct error not_json;
    if (json_read(*key, &value, &not_json)) {
        json_append_unquoted(g_string_truncate(self->text, 0), value);
        *key = copy_text(self, arena);
    }
    return true;
}

bool deserializer_decode(struct deserializer *self, struct record *record,
                         const struct avro_schema **avro, struct arena *arena, struct error *err)
{
    const struct registry_config *options = self->options;
    *avro = NULL;
    if (!globs_match(options->topics, record->topic))
        return true;
    if (options->key.format != SCHEMA_NONE && is_framed(record->key) &&
        !decode_key(self, &record->key, arena, err))
        return false;
    if (options->value.format == SCHEMA_NONE || !is_framed(record->value))
        return true;
    const struct registered_schema *schema = unframe(self, &record->value, arena, err);
    if (!schema)
        return FAIL_PREFIX(err, "could not read the value");
    *avro = schema->avro;
    return true;
}
