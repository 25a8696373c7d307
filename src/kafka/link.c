#include "kafka/link.h"

#include "base/clock.h"
#include "base/text.h"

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

bool link_open(struct link *link, struct error *err)
{
    rd_kafka_conf_t *conf = kafka_conf_new(link->config, properties, err);
    if (!conf)
        return false;
    link->batch_bytes = shrink_batches(conf, link->batch_shrink);
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
    link->client = kafka_client_new(RD_KAFKA_PRODUCER, conf, err);
    if (!link->client)
        return false;
    link->events = rd_kafka_queue_get_main(link->client);
    rd_kafka_queue_io_event_enable(link->events, link->fd, &(eventfd_t){1}, sizeof(eventfd_t));
    link->health = health_get("kafka");
    link->broken = false;
    link->cause.text[0] = '\0';
    link->probe_due_ms = link->is_up ? 0 : clock_ms() + LOOKUP_TIMEOUT_MS;
    return true;
}

void link_close(struct link *link)
{
    if (!link->client)
        return;
    rd_kafka_queue_io_event_enable(link->events, -1, NULL, 0);
    rd_kafka_queue_destroy(link->events);
    g_clear_pointer(&link->client, rd_kafka_destroy);
}

static void note_error(struct link *link, rd_kafka_event_t *event)
{
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    if (rd_kafka_event_error_is_fatal(event))
        link->broken = true;
    else if (!link->probe_due_ms) /* brokers also close idle connections, which is no outage */
        link->probe_due_ms = clock_ms();
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && *link->cause.text)
        return;
    kafka_explain(code, rd_kafka_event_error_string(event), &link->cause);
    /* Without its timings, the same cause reads the same each time. */
    char *timings = strstr(link->cause.text, " (after ");
    if (timings)
        *timings = '\0';
}

void link_serve(struct link *link, void (*report)(void *, const rd_kafka_message_t *),
                void *context)
{
    /* The descriptor is written only when the queue turns non-empty, so take everything. */
    eventfd_read(link->fd, &(eventfd_t){0});
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(link->events, 0));) {
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
            note_error(link, event);
        for (const rd_kafka_message_t *message; (message = rd_kafka_event_message_next(event));)
            report(context, message);
        rd_kafka_event_destroy(event);
    }
}

void link_up(struct link *link)
{
    if (link->is_up)
        return;
    link->is_up = true;
    link->cause.text[0] = '\0';
    health_up(link->health);
}

void link_down(struct link *link, const struct error *cause)
{
    link->is_up = false;
    health_down(link->health, cause);
}

static const struct rd_kafka_metadata *ask(struct link *link, rd_kafka_topic_t *topic)
{
    if (clock_ms() < link->quiet_until_ms)
        return NULL;
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(link->client, 0, topic, &metadata, LOOKUP_TIMEOUT_MS);
    if (!code) {
        if (link->probe_due_ms)
            link_up(link);
        link->probe_due_ms = 0;
        return metadata;
    }
    link->probe_due_ms = link->quiet_until_ms = clock_ms() + QUIET_MS;
    /* The reason may still be in the queue of events. */
    if (!*link->cause.text && rd_kafka_queue_length(link->events) == 0)
        kafka_explain(code, "no broker answers", &link->cause);
    if (*link->cause.text)
        link_down(link, &link->cause);
    return NULL;
}

bool link_look_up(struct link *link, rd_kafka_topic_t *topic, rd_kafka_resp_err_t *trouble,
                  int *partition_count)
{
    const struct rd_kafka_metadata *metadata = ask(link, topic);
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

void link_probe(struct link *link, int64_t now_ms)
{
    if (!link->probe_due_ms)
        return;
    /* A new client learns the cluster's id with its first answer, which spares it a request. */
    g_autofree char *cluster = *link->cause.text ? NULL : rd_kafka_clusterid(link->client, 0);
    if (cluster) {
        link->probe_due_ms = 0;
        link_up(link);
    } else if (now_ms >= link->probe_due_ms) {
        const struct rd_kafka_metadata *metadata = ask(link, NULL);
        if (metadata)
            rd_kafka_metadata_destroy(metadata);
    }
}
