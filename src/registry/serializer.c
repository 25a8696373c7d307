#include "registry/serializer.h"

#include "avro/encoder.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "registry/client.h"
#include "registry/protobuf.h"

/* Events choose their subjects, so the cache is emptied when it has this many. */
enum {
    MAX_SUBJECTS = 10000
};

struct subject {
    struct registered_schema *schema; /* NULL where the registry had none that can be used */
    char *trouble;                    /* why not */
    int64_t answered_us;              /* when the last request that it answered began */
    int64_t refresh_us;
    char *message;    /* the Protobuf message that `indexes` are of */
    GString *indexes; /* NULL until they are needed */
};

struct part {
    const struct registry_part_config *options;
    bool is_key;
    GHashTable *subjects;
    GString *out;
};

struct serializer {
    const struct registry_config *options;
    struct registry_client *client;
    struct avro_encoder *avro;
    struct part key, value;
    GString *name, *quoted; /* scratch space */
    GArray *headers;
};

/* One key or value on its way. */
struct input {
    struct slice topic, type, bytes;
    int64_t written_us; /* 0 where the registry may not be asked */
};

static void subject_clear(struct subject *subject)
{
    g_clear_pointer(&subject->schema, registered_schema_free);
    g_free(subject->trouble);
    g_free(subject->message);
    if (subject->indexes)
        g_string_free(subject->indexes, TRUE);
    *subject = (struct subject){0};
}

static void subject_free(void *subject)
{
    subject_clear(subject);
    g_free(subject);
}

static const char *expand(GString *out, const char *template, struct slice topic, struct slice type)
{
    g_string_truncate(out, 0);
    /* The configuration allows no other field. */
    while (*template) {
        bool is_topic = *template == '{' && g_str_has_prefix(template, "{topic}");
        if (is_topic || (*template == '{' && g_str_has_prefix(template, "{type}"))) {
            struct slice value = is_topic ? topic : type;
            g_string_append_len(out, value.data, (gssize)value.size);
            template = strchr(template, '}') + 1;
        } else {
            g_string_append_c(out, *template ++);
        }
    }
    return out->str;
}

char *serializer_expand(const char *template, struct slice topic, struct slice type)
{
    g_autoptr(GString) out = g_string_new(NULL);
    return g_strdup(expand(out, template, topic, type));
}

/* Fails only where the registry did not answer. */
static bool ask(struct serializer *self, const struct part *part, const char *name,
                struct subject *subject, struct error *err)
{
    int64_t asked_us = g_get_monotonic_time();
    struct registered_schema *schema = registry_fetch_subject(
        self->client, name, part->options->version, part->options->format, err);
    int64_t refresh_us = g_get_monotonic_time() + 1000 * self->options->refresh_ms;
    subject->refresh_us = refresh_us;
    if (!schema && err->kind == ERROR_TRANSIENT)
        return false;
    if (schema && (!subject->schema || subject->schema->id != schema->id))
        log_info("using version %s of subject \"%s\", schema %d", number_text(schema->version).text,
                 name, schema->id);
    subject_clear(subject);
    *subject = (struct subject){schema, schema ? NULL : g_strdup(err->text), asked_us, refresh_us};
    return true;
}

static bool append_protobuf(struct serializer *self, struct subject *subject,
                            const struct input *input, GString *out, struct error *err)
{
    const char *template = self->options->message;
    const char *message =
        template ? expand(self->quoted, template, input->topic, input->type) : NULL;
    if (!subject->indexes || g_strcmp0(message, subject->message) != 0) {
        g_autoptr(GString) indexes = g_string_new(NULL);
        if (!protobuf_append_indexes(indexes, subject->schema->text, message))
            return FAIL(err, ERROR_BAD_EVENT, "it has no message \"%.200s\"", message);
        if (subject->indexes)
            g_string_free(subject->indexes, TRUE);
        g_free(subject->message);
        subject->indexes = g_steal_pointer(&indexes);
        subject->message = g_strdup(message);
    }
    if (!protobuf_is_well_formed(input->bytes))
        return FAIL(err, ERROR_BAD_EVENT, "it is not an encoded Protobuf message");
    g_string_append_len(out, subject->indexes->str, (gssize)subject->indexes->len);
    g_string_append_len(out, input->bytes.data, (gssize)input->bytes.size);
    return true;
}

static bool append_json(struct serializer *self, const struct registered_schema *schema,
                        struct slice json, GString *out, struct error *err)
{
    if (schema->avro)
        return avro_encode(self->avro, schema->avro, json, out, err);
    g_string_append_len(out, json.data, (gssize)json.size);
    return json_check(json, err);
}

/* A key is a column's text. It is taken as a JSON string, which Avro also reads as a number, unless
 * it is a JSON object. */
static struct slice key_as_json(struct serializer *self, struct slice key)
{
    struct error not_json;
    if (key.size > 0 && key.data[0] == '{' && json_check(key, &not_json))
        return key;
    json_append_string(g_string_truncate(self->quoted, 0), key);
    return (struct slice){self->quoted->str, self->quoted->len};
}

static bool frame(struct serializer *self, struct part *part, const char *name,
                  struct subject *subject, const struct input *input, struct error *err)
{
    const struct registered_schema *schema = subject->schema;
    if (!schema)
        return FAIL(err, ERROR_BAD_EVENT, "%s", subject->trouble ? subject->trouble : "");
    uint32_t id = GUINT32_TO_BE((uint32_t)schema->id);
    GString *out = g_string_append_c(g_string_truncate(part->out, 0), '\0');
    g_string_append_len(out, (const char *)&id, sizeof id);
    struct slice json = part->is_key ? key_as_json(self, input->bytes) : input->bytes;
    if (schema->format == SCHEMA_PROTOBUF ? append_protobuf(self, subject, input, out, err)
                                          : append_json(self, schema, json, out, err))
        return true;
    return FAIL_PREFIX(err, "the %s does not fit version %s of subject \"%.250s\"",
                       part->is_key ? "key" : "payload", number_text(schema->version).text, name);
}

static struct subject *find_subject(struct part *part, const char *name)
{
    struct subject *subject = g_hash_table_lookup(part->subjects, name);
    if (subject)
        return subject;
    if (g_hash_table_size(part->subjects) == MAX_SUBJECTS)
        g_hash_table_remove_all(part->subjects);
    subject = g_new0(struct subject, 1);
    g_hash_table_insert(part->subjects, g_strdup(name), subject);
    return subject;
}

static bool encode_part(struct serializer *self, struct part *part, struct input input,
                        struct slice *bytes, struct error *err)
{
    /* A missing key and a tombstone stay what they are. */
    if (part->options->format == SCHEMA_NONE || !bytes->data)
        return true;
    input.bytes = *bytes;
    const char *name = expand(self->name, part->options->subject, input.topic, input.type);
    if (!*name)
        return FAIL(err, ERROR_BAD_EVENT, "it has no type to name its subject");
    struct subject *subject = find_subject(part, name);
    if (subject->schema && part->options->version == 0 &&
        g_get_monotonic_time() >= subject->refresh_us) {
        if (!input.written_us)
            return false;
        /* The version at hand was good so far, so an outage does not hold its events up. */
        if (!ask(self, part, name, subject, err))
            log_failure(LOG_WARNING, err);
    }
    if (!frame(self, part, name, subject, &input, err)) {
        if (!input.written_us || subject->answered_us > input.written_us)
            return false;
        if (!ask(self, part, name, subject, err) || !frame(self, part, name, subject, &input, err))
            return false;
    }
    *bytes = (struct slice){part->out->str, part->out->len};
    return true;
}

/* CloudEvents names the value's media type in a header. */
static void correct_content_type(struct serializer *self, struct record *record)
{
    static const char *const media_types[] = {
        [SCHEMA_AVRO] = "application/avro", [SCHEMA_PROTOBUF] = "application/protobuf"};
    const char *media_type = media_types[self->options->value.format];
    if (!media_type || !record_header(record, "content-type").data)
        return;
    g_array_append_vals(g_array_set_size(self->headers, 0), record->headers,
                        (guint)record->header_count);
    record->headers = (struct header *)(void *)self->headers->data;
    for (size_t i = 0; i < record->header_count; i++) {
        if (slice_is(record->headers[i].name, "content-type"))
            record->headers[i].value = slice_of(media_type);
    }
}

bool serializer_encode(struct serializer *self, struct slice type, struct record *record,
                       int64_t written_us, struct error *err)
{
    if (!globs_match(self->options->topics, record->topic))
        return true;
    struct input input = {record->topic, type, .written_us = written_us};
    struct record framed = *record;
    if (!encode_part(self, &self->key, input, &framed.key, err) ||
        !encode_part(self, &self->value, input, &framed.value, err))
        return false;
    correct_content_type(self, &framed);
    *record = framed;
    return true;
}

bool serializer_try(struct serializer *self, struct slice type, struct record *record)
{
    struct error decided_later;
    return serializer_encode(self, type, record, 0, &decided_later);
}

static struct part part_new(const struct registry_part_config *options, bool is_key)
{
    return (struct part){options, is_key,
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, subject_free),
                         g_string_new(NULL)};
}

static void part_clear(struct part *part)
{
    g_hash_table_unref(part->subjects);
    g_string_free(part->out, TRUE);
}

struct serializer *serializer_new(const struct config *config, struct error *err)
{
    if (config->registry.value.format != SCHEMA_NONE &&
        format_get(config->relay.format)->wraps_payload) {
        error_set(err, ERROR_CONFIG, "this relay.format wraps the payload, so no schema fits it");
        error_hint(err, "choose another format, or set registry.value_format = none");
        return NULL;
    }
    struct serializer *self = g_new(struct serializer, 1);
    *self = (struct serializer){
        .options = &config->registry,
        .client = registry_client_new(config),
        .avro = avro_encoder_new(),
        .key = part_new(&config->registry.key, true),
        .value = part_new(&config->registry.value, false),
        .name = g_string_new(NULL),
        .quoted = g_string_new(NULL),
        .headers = g_array_new(FALSE, FALSE, sizeof(struct header)),
    };
    return self;
}

void serializer_free(struct serializer *self)
{
    registry_client_free(self->client);
    avro_encoder_free(self->avro);
    part_clear(&self->key);
    part_clear(&self->value);
    g_string_free(self->name, TRUE);
    g_string_free(self->quoted, TRUE);
    g_array_unref(self->headers);
    g_free(self);
}
