#include "kafka/position_topic.h"

#include "base/clock.h"
#include "base/text.h"

enum {
    TURN_MS = 200,
    /* Longer than another producer's transaction stays open by default. */
    SILENCE_MS = 75000,
};

#define START "start"

struct position_reader {
    rd_kafka_t *client;
    struct token_renewal *renewal;
    rd_kafka_topic_t *topic;
    const char *transactional_id, *start_value;
    int64_t heard_ms;
};

char *position_topic_name(const struct config *config, const char *slot, const char *suffix)
{
    if (config->relay.position_topic)
        return g_strconcat(config->relay.position_topic, suffix, NULL);
    return g_strconcat("walpost.position.", slot, suffix, NULL);
}

char *position_start_key(const char *transactional_id)
{
    return g_strconcat(transactional_id, "/" START, NULL);
}

char *position_part_key(const char *transactional_id, unsigned part)
{
    return g_strdup_printf("%s/%u", transactional_id, part);
}

/* Each start reads the whole topic. Compaction spares the newest segment, and keeps the markers of
 * transactions for delete.retention.ms, so both are made small. */
struct topics_config position_topic_config(const struct config *config)
{
    return (struct topics_config){
        .create = true,
        .partitions = 1,
        .replication_factor = config->topics.replication_factor,
        .settings = "cleanup.policy=compact, segment.bytes=4194304, delete.retention.ms=600000",
    };
}

struct position_reader *position_reader_open(const struct config *config, const char *topic,
                                             const char *transactional_id, const char *start_value,
                                             struct error *err)
{
    static const char *const defaults[] = {"enable.auto.commit",
                                           "false",
                                           "auto.offset.reset",
                                           "earliest",
                                           "isolation.level",
                                           "read_committed",
                                           "fetch.wait.max.ms",
                                           "50",
                                           "queued.max.messages.kbytes",
                                           "16384",
                                           NULL};
    struct position_reader reader = {
        .transactional_id = transactional_id, .start_value = start_value, .heard_ms = clock_ms()};
    rd_kafka_conf_t *conf = kafka_conf_new(config, defaults, err);
    if (!conf)
        return NULL;
    /* A limit that [kafka] raises for the producer would have to fit into the queue. */
    rd_kafka_conf_set(conf, "message.max.bytes", "1000000", NULL, 0);
    if (!(reader.client = kafka_client_new(config, RD_KAFKA_CONSUMER, conf, &reader.renewal, err)))
        return NULL;
    reader.topic = rd_kafka_topic_new(reader.client, topic, NULL);
    rd_kafka_consume_start(reader.topic, 0, RD_KAFKA_OFFSET_BEGINNING);
    return g_memdup2(&reader, sizeof reader);
}

void position_reader_close(struct position_reader *reader)
{
    rd_kafka_consume_stop(reader->topic, 0);
    rd_kafka_topic_destroy(reader->topic);
    kafka_consumer_destroy(reader->client, reader->renewal);
    g_free(reader);
}

static void take_record(const struct position_reader *reader, const rd_kafka_message_t *message,
                        struct kafka_position *position, struct position_found *found)
{
    g_autofree char *key = g_strndup(message->key ? message->key : "", message->key_len);
    size_t id_size = strlen(reader->transactional_id);
    if (!g_str_has_prefix(key, reader->transactional_id) || key[id_size] != '/')
        return;
    const char *name = key + id_size + 1;
    struct slice value = {message->payload, message->len};
    guint64 part = 0;
    found->is_complete = strcmp(name, START) == 0 && slice_is(value, reader->start_value);
    found->has_history |= !found->is_complete;
    if (g_ascii_string_to_unsigned(name, 10, 0, G_MAXUINT, &part, NULL))
        found->has_damage = !kafka_position_load(position, (unsigned)part, value, &found->newest);
}

bool position_reader_poll(struct position_reader *reader, struct kafka_position *position,
                          struct position_found *found, struct error *err)
{
    const char *name = rd_kafka_topic_name(reader->topic);
    rd_kafka_poll(reader->client, 0);
    for (int64_t end_ms = clock_ms() + TURN_MS; !found->is_complete && clock_ms() < end_ms;) {
        g_autoptr(rd_kafka_message_t) message = rd_kafka_consume(reader->topic, 0, TURN_MS);
        if (!message || message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
            continue;
        if (message->err) {
            kafka_explain(message->err, rd_kafka_message_errstr(message), err);
            error_hint(err, "the relay's Kafka user needs the Read permission on it");
            return FAIL_PREFIX(err, "could not read the position from topic \"%s\"", name);
        }
        reader->heard_ms = clock_ms();
        take_record(reader, message, position, found);
    }
    if (clock_ms() - reader->heard_ms < SILENCE_MS)
        return true;
    error_set(err, ERROR_TRANSIENT, "could not read the position from topic \"%s\" in %s", name,
              duration_text(SILENCE_MS).text);
    return FAIL_HINT(err, "check that the relay may read it, and that no transaction hangs in it");
}
