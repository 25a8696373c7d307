#include "inbox/consume/group.h"

#include "base/clock.h"
#include "config/settings.h"

enum {
    LEAVE_MS = 3000
};

static void add_default(GPtrArray *defaults, const char *name, const char *value)
{
    g_ptr_array_add(defaults, (char *)name);
    g_ptr_array_add(defaults, (char *)value);
}

rd_kafka_conf_t *group_conf_new(const struct config *config, bool until_idle, struct error *err)
{
    g_autoptr(GPtrArray) defaults = g_ptr_array_new();
    add_default(defaults, "group.id", config->inbox.group);
    add_default(defaults, "enable.auto.commit", "false");
    add_default(defaults, "enable.auto.offset.store", "false");
    add_default(defaults, "auto.offset.reset", "earliest");
    add_default(defaults, "isolation.level", "read_committed");
    add_default(defaults, "topic.metadata.refresh.interval.ms", "5000");
    /* Small fetches bound the memory, which holds them decompressed. */
    add_default(defaults, "fetch.max.bytes", "1048576");
    add_default(defaults, "max.partition.fetch.bytes", "262144");
    add_default(defaults, "queued.max.messages.kbytes", "8192");
    add_default(defaults, "queued.min.messages", "16000");
    if (!group_fetcher_pauses())
        add_default(defaults, "fetch.queue.backoff.ms", "10");
    /* Under the newer group protocol the brokers set these, and librdkafka refuses them. */
    const struct setting *protocol = settings_find(config->settings, "kafka", "group.protocol");
    if (!protocol || g_ascii_strcasecmp(protocol->value, "consumer") != 0) {
        add_default(defaults, "session.timeout.ms", "10000");
        add_default(defaults, "heartbeat.interval.ms", "1000");
    }
    add_default(defaults, NULL, NULL);

    rd_kafka_conf_t *conf = kafka_conf_new(config, (const char *const *)defaults->pdata, err);
    if (!conf)
        return NULL;
    if (until_idle)
        rd_kafka_conf_set(conf, "enable.partition.eof", "true", NULL, 0);
    /* A limit that [kafka] raises for the relay would have to fit into one of those fetches. */
    rd_kafka_conf_set(conf, "message.max.bytes", "1000000", NULL, 0);
    return conf;
}

rd_kafka_t *group_join(const struct config *config, rd_kafka_conf_t *conf,
                       struct token_renewal **renewal, struct error *err)
{
    rd_kafka_t *client = kafka_client_new(config, RD_KAFKA_CONSUMER, conf, renewal, err);
    if (!client)
        return NULL;
    rd_kafka_poll_set_consumer(client);
    g_autoptr(rd_kafka_topic_partition_list_t) topics = rd_kafka_topic_partition_list_new(0);
    for (char **topic = config->inbox.topics; *topic; topic++)
        rd_kafka_topic_partition_list_add(topics, *topic, RD_KAFKA_PARTITION_UA);
    if (!rd_kafka_subscribe(client, topics))
        return client;
    kafka_consumer_destroy(client, *renewal);
    error_set(err, ERROR_CONFIG, "inbox.topics has a repeat or a broken expression");
    return NULL;
}

void group_assign(rd_kafka_t *client, rd_kafka_topic_partition_list_t *partitions, bool adding)
{
    if (g_strcmp0(rd_kafka_rebalance_protocol(client), "COOPERATIVE") != 0) {
        rd_kafka_assign(client, adding ? partitions : NULL);
        return;
    }
    rd_kafka_error_t *error = adding ? rd_kafka_incremental_assign(client, partitions)
                                     : rd_kafka_incremental_unassign(client, partitions);
    g_clear_pointer(&error, rd_kafka_error_destroy);
}

void group_leave(rd_kafka_t *client, struct token_renewal *renewal, bool brokers_answer)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(client);
    rd_kafka_error_t *error = rd_kafka_consumer_close_queue(client, queue);
    int64_t end_ms = error ? 0 : clock_ms() + (brokers_answer ? LEAVE_MS : LEAVE_MS / 10);
    while (!rd_kafka_consumer_closed(client) && clock_ms() < end_ms) {
        rd_kafka_message_t *unwanted = rd_kafka_consumer_poll(client, 10);
        g_clear_pointer(&unwanted, rd_kafka_message_destroy);
    }
    g_clear_pointer(&error, rd_kafka_error_destroy);
    rd_kafka_queue_destroy(queue);
    kafka_consumer_destroy(client, renewal);
}
