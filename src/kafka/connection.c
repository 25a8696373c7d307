#include "kafka/connection.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "config/rotation.h"

#include <sys/eventfd.h>

enum {
    LOOKUP_TIMEOUT_MS = 2000,
    QUIET_MS = 500,
};

static const char *const properties[] = {
    "enable.idempotence",
    "true",
    "acks",
    "all",
    "enable.gapless.guarantee",
    "true",
    "message.timeout.ms",
    "0",
    /* The producer gathers its own batches. */
    "linger.ms",
    "0",
    /* Leaves size limits to the topics. A broker hangs up on a request much larger than this. */
    "message.max.bytes",
    "100000000",
    NULL,
};

static size_t shrink_batches(rd_kafka_conf_t *conf, int times)
{
    char usual[32];
    size_t size = sizeof usual;
    rd_kafka_conf_get(conf, "batch.size", usual, &size);
    int64_t bytes = MAX(g_ascii_strtoll(usual, NULL, 10) >> times, 1);
    rd_kafka_conf_set(conf, "batch.size", number_text(bytes).text, NULL, 0);
    return (size_t)bytes;
}

bool connection_open(struct connection *connection, struct error *err)
{
    connection->revision = config_revision(connection->config, "kafka");
    rd_kafka_conf_t *conf = kafka_conf_new(connection->config, properties, err);
    if (!conf)
        return false;
    connection->batch_bytes = shrink_batches(conf, connection->batch_shrink);
    if (connection->transactional_id)
        rd_kafka_conf_set(conf, "transactional.id", connection->transactional_id, NULL, 0);
    /* A look-up would otherwise make the topic first, with the brokers' defaults. */
    if (connection->config->topics.create)
        rd_kafka_conf_set(conf, "allow.auto.create.topics", "false", NULL, 0);
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_LOG);
    connection->client =
        kafka_client_new(connection->config, RD_KAFKA_PRODUCER, conf, &connection->renewal, err);
    if (!connection->client)
        return false;
    connection->events = rd_kafka_queue_get_main(connection->client);
    rd_kafka_queue_io_event_enable(connection->events, connection->fd, &(eventfd_t){1},
                                   sizeof(eventfd_t));
    connection->health = health_get("kafka");
    connection->broken = false;
    connection->cause.text[0] = '\0';
    connection->probe_due_ms = connection->is_up ? 0 : clock_ms() + LOOKUP_TIMEOUT_MS;
    return true;
}

void connection_close(struct connection *connection)
{
    if (!connection->client)
        return;
    rd_kafka_queue_io_event_enable(connection->events, -1, NULL, 0);
    rd_kafka_queue_destroy(connection->events);
    token_renewal_stop(connection->renewal);
    g_clear_pointer(&connection->client, rd_kafka_destroy);
}

static void note_error(struct connection *connection, rd_kafka_event_t *event)
{
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    if (rd_kafka_event_error_is_fatal(event))
        connection->broken = true;
    else if (!connection
                  ->probe_due_ms) /* brokers also close idle connections, which is no outage */
        connection->probe_due_ms = clock_ms();
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && *connection->cause.text)
        return;
    kafka_explain(code, rd_kafka_event_error_string(event), &connection->cause);
    /* Without its timings, the same cause reads the same each time. */
    char *timings = strstr(connection->cause.text, " (after ");
    if (timings)
        *timings = '\0';
}

static void log_event(rd_kafka_event_t *event)
{
    const char *facility = NULL;
    const char *text = NULL;
    rd_kafka_event_log(event, &facility, &text, NULL);
    log_debug("librdkafka %s: %s", facility, text);
}

void connection_serve(struct connection *connection, const struct connection_listener *listener)
{
    /* The descriptor is written only when the queue turns non-empty, so take everything. */
    eventfd_read(connection->fd, &(eventfd_t){0});
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(connection->events, 0));) {
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
            note_error(connection, event);
        else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_LOG)
            log_event(event);
        else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_CREATETOPICS_RESULT)
            listener->created(listener->context, event);
        for (const rd_kafka_message_t *message; (message = rd_kafka_event_message_next(event));)
            listener->delivered(listener->context, message);
        rd_kafka_event_destroy(event);
    }
}

void connection_up(struct connection *connection)
{
    if (connection->is_up)
        return;
    connection->is_up = true;
    connection->cause.text[0] = '\0';
    health_up(connection->health);
}

void connection_down(struct connection *connection, const struct error *cause)
{
    connection->is_up = false;
    health_down(connection->health, cause);
}

static const struct rd_kafka_metadata *ask(struct connection *connection, rd_kafka_topic_t *topic)
{
    if (clock_ms() < connection->quiet_until_ms)
        return NULL;
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(connection->client, 0, topic, &metadata, LOOKUP_TIMEOUT_MS);
    if (!code) {
        if (connection->probe_due_ms)
            connection_up(connection);
        connection->probe_due_ms = 0;
        return metadata;
    }
    connection->probe_due_ms = connection->quiet_until_ms = clock_ms() + QUIET_MS;
    /* The reason may still be in the queue of events. */
    if (!*connection->cause.text && rd_kafka_queue_length(connection->events) == 0)
        kafka_explain(code, "no broker answers", &connection->cause);
    if (*connection->cause.text)
        connection_down(connection, &connection->cause);
    return NULL;
}

bool connection_look_up(struct connection *connection, rd_kafka_topic_t *topic,
                        rd_kafka_resp_err_t *trouble, int *partition_count)
{
    const struct rd_kafka_metadata *metadata = ask(connection, topic);
    if (!metadata)
        return false;
    bool answered = metadata->topic_cnt == 1;
    if (answered) {
        *trouble = metadata->topics[0].err;
        *partition_count = metadata->topics[0].partition_cnt;
    }
    rd_kafka_metadata_destroy(metadata);
    return answered;
}

void connection_probe(struct connection *connection, int64_t now_ms)
{
    if (!connection->probe_due_ms)
        return;
    /* A new client learns the cluster's id with its first answer, which spares it a request. */
    g_autofree char *cluster =
        *connection->cause.text ? NULL : rd_kafka_clusterid(connection->client, 0);
    if (cluster) {
        connection->probe_due_ms = 0;
        connection_up(connection);
    } else if (now_ms >= connection->probe_due_ms) {
        const struct rd_kafka_metadata *metadata = ask(connection, NULL);
        if (metadata)
            rd_kafka_metadata_destroy(metadata);
    }
}
