#include "ops/verify/topic.h"

#include "base/clock.h"
#include "base/progress.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_message_t, rd_kafka_message_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_topic_partition_list_t,
                              rd_kafka_topic_partition_list_destroy)

enum {
    TIMEOUT_MS = 30000,
    LULL_MS = 5,
    /* A time column may hold local time, and so run ahead of its record's timestamp. */
    CLOCK_MARGIN_MS = 15 * 3600 * 1000,
};

struct span {
    int64_t start, end;
    bool follows_deletion; /* the records before `start` are gone, and none was read yet */
    bool open;
};

struct reading {
    const struct broker *broker;
    const char *name;
    struct topic_reach *reach;
    struct span *spans;
    int open_spans;
    int nudged; /* the partition whose broker was woken last */
    struct progress progress;
};

static rd_kafka_resp_err_t find_span(struct reading *reading, int partition, int64_t since_us)
{
    rd_kafka_t *client = reading->broker->client;
    struct span *span = &reading->spans[partition];
    rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
        client, reading->name, partition, &span->start, &span->end, TIMEOUT_MS);
    int64_t oldest = span->start;
    if (!code && since_us / 1000 > CLOCK_MARGIN_MS && span->start < span->end) {
        g_autoptr(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_t *at =
            rd_kafka_topic_partition_list_add(list, reading->name, partition);
        at->offset = since_us / 1000 - CLOCK_MARGIN_MS;
        code = rd_kafka_offsets_for_times(client, list, TIMEOUT_MS);
        code = code ? code : at->err;
        span->start = at->offset < 0 ? span->end : MIN(at->offset, span->end);
    }
    span->follows_deletion = oldest > 0 && span->start == oldest;
    reading->reach->deleted_until_us[partition] = span->follows_deletion ? INT64_MAX : 0;
    reading->progress.total += span->end - span->start;
    return code;
}

static void close_span(struct reading *reading, rd_kafka_topic_t *topic, int partition)
{
    if (!reading->spans[partition].open)
        return;
    reading->spans[partition].open = false;
    reading->open_spans--;
    rd_kafka_consume_stop(topic, partition);
}

/* Once its queue was full, librdkafka stops fetching for a second, or until a request wakes that
 * broker's thread. Returns NULL where no record comes in time. */
static rd_kafka_message_t *next_message(struct reading *reading, rd_kafka_queue_t *queue)
{
    rd_kafka_message_t *message = rd_kafka_consume_queue(queue, LULL_MS);
    for (int64_t end_ms = message ? 0 : clock_ms() + TIMEOUT_MS; !message && clock_ms() < end_ms;) {
        do
            reading->nudged = (reading->nudged + 1) % reading->reach->partition_count;
        while (!reading->spans[reading->nudged].open);
        rd_kafka_query_watermark_offsets(reading->broker->client, reading->name, reading->nudged,
                                         &(int64_t){0}, &(int64_t){0}, TIMEOUT_MS);
        message = rd_kafka_consume_queue(queue, 10 * LULL_MS);
    }
    return message;
}

static rd_kafka_resp_err_t drain(struct reading *reading, rd_kafka_queue_t *queue, record_fn *each,
                                 void *context)
{
    struct arena arena = {0};
    rd_kafka_resp_err_t code = 0;
    for (int64_t count = 0; !code && reading->open_spans > 0;) {
        g_autoptr(rd_kafka_message_t) message = next_message(reading, queue);
        if (!message) {
            code = RD_KAFKA_RESP_ERR__TIMED_OUT;
        } else if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            close_span(reading, message->rkt, message->partition);
        } else if (!(code = message->err)) {
            struct span *span = &reading->spans[message->partition];
            arena_reset(&arena);
            struct record record = kafka_record_of(message, &arena);
            if (span->follows_deletion && record.timestamp_ms > 0)
                reading->reach->deleted_until_us[message->partition] =
                    MIN(record.timestamp_ms, INT64_MAX / 1000 - 1) * 1000 + 999;
            span->follows_deletion = false;
            each(context, &record);
            progress_show(&reading->progress, ++count);
            if (message->offset >= span->end - 1)
                close_span(reading, message->rkt, message->partition);
        }
    }
    arena_free(&arena);
    progress_end(&reading->progress);
    return code;
}

/* By the simple consumer, which needs no group and so no right to one. */
static rd_kafka_resp_err_t consume(struct reading *reading, record_fn *each, void *context)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(reading->broker->client, reading->name, NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(reading->broker->client);
    rd_kafka_resp_err_t code = 0;
    for (int i = 0; !code && i < reading->reach->partition_count; i++) {
        struct span *span = &reading->spans[i];
        if (span->start == span->end)
            continue;
        span->open = rd_kafka_consume_start_queue(topic, i, span->start, queue) == 0;
        reading->open_spans += span->open;
        code = span->open ? 0 : rd_kafka_last_error();
    }
    code = code ? code : drain(reading, queue, each, context);
    for (int i = 0; i < reading->reach->partition_count; i++)
        close_span(reading, topic, i);
    rd_kafka_queue_destroy(queue);
    rd_kafka_topic_destroy(topic);
    return code;
}

bool topic_read(const struct broker *broker, const char *name, int64_t since_us, record_fn *each,
                void *context, struct topic_reach *reach, struct error *err)
{
    const rd_kafka_metadata_topic_t *topic = broker_topic(broker, name);
    if (!topic)
        return true;
    struct topic_settings settings;
    broker_describe(broker, &name, 1, TIMEOUT_MS, &settings);
    *reach = (struct topic_reach){true, settings.compacted, topic->partition_cnt,
                                  g_new0(int64_t, topic->partition_cnt)};
    g_autofree struct span *spans = g_new0(struct span, topic->partition_cnt);
    g_autofree char *what = g_strconcat("verify, records of ", name, NULL);
    struct reading reading = {broker, name, reach, spans, .progress = {.what = what}};
    rd_kafka_resp_err_t code = topic->err;
    for (int i = 0; !code && i < topic->partition_cnt; i++)
        code = find_span(&reading, i, since_us);
    code = code ? code : consume(&reading, each, context);
    if (!code)
        return true;
    kafka_explain(code, NULL, err);
    return FAIL_PREFIX(err, "could not read topic \"%s\"", name);
}

static bool deleted_from(const struct topic_reach *reach, int partition, int64_t time_us)
{
    return partition < reach->partition_count && reach->deleted_until_us[partition] > 0 &&
           time_us <= reach->deleted_until_us[partition];
}

bool topic_may_have_deleted(const struct topic_reach *reach, const struct record *record,
                            int64_t time_us)
{
    if (reach->compacted || reach->partition_count == 0)
        return reach->compacted;
    if (record->partition >= 0)
        return deleted_from(reach, record->partition, time_us);
    if (record->key.data)
        return deleted_from(reach,
                            rd_kafka_msg_partitioner_murmur2(NULL, record->key.data,
                                                             record->key.size,
                                                             reach->partition_count, NULL, NULL),
                            time_us);
    for (int i = 0; i < reach->partition_count; i++) {
        if (deleted_from(reach, i, time_us))
            return true;
    }
    return false;
}
