#include "ops/verify/topic.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"

enum {
    CONNECT_TIMEOUT_MS = 10000,
    TIMEOUT_MS = 30000,
    LULL_MS = 5,
    /* A time column may hold local time, and so run ahead of its record's timestamp. */
    CLOCK_MARGIN_MS = 15 * 3600 * 1000,
};

/* The offsets of one partition. Those from `stable` on are behind an open transaction. */
struct span {
    const char *name;
    int partition;
    int64_t *deleted_until_us;
    int64_t oldest, start, stable, end;
    bool follows_deletion; /* the records before `start` are gone, and none was read yet */
    /* While it is being read: */
    rd_kafka_topic_t *topic;
    int64_t stop;
};

struct reading {
    GArray *spans;
    GHashTable *first_spans; /* from a topic's name to the index of its partition 0 */
    record_fn *each;
    void *context;
    rd_kafka_t *client;
    int open_spans;
    guint woken; /* the span whose broker was woken last */
    int64_t count;
    struct progress progress;
};

static struct span *span_at(const struct reading *reading, guint index)
{
    return &g_array_index(reading->spans, struct span, index);
}

static struct span *find_span(const struct reading *reading, const char *topic, int partition)
{
    return span_at(reading, GPOINTER_TO_UINT(g_hash_table_lookup(reading->first_spans, topic)) +
                                (guint)partition);
}

static bool fail_on(const char *topic, rd_kafka_resp_err_t code, struct error *err)
{
    kafka_explain(code, NULL, err);
    if (!topic)
        return FAIL_PREFIX(err, "could not read the topics");
    return FAIL_PREFIX(err, "could not read topic \"%s\"", topic);
}

static bool list_spans(struct reading *reading, const struct broker *broker, GHashTable *topics,
                       struct error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int i = 0; i < broker->metadata->topic_cnt; i++) {
        const rd_kafka_metadata_topic_t *topic = &broker->metadata->topics[i];
        struct topic_reach *reach = g_hash_table_lookup(topics, topic->topic);
        if (!reach)
            continue;
        if (topic->err)
            return fail_on(topic->topic, topic->err, err);
        *reach = (struct topic_reach){true, false, topic->partition_cnt,
                                      g_new0(int64_t, topic->partition_cnt)};
        g_ptr_array_add(names, topic->topic);
        g_hash_table_insert(reading->first_spans, topic->topic,
                            GUINT_TO_POINTER(reading->spans->len));
        for (int partition = 0; partition < topic->partition_cnt; partition++) {
            struct span span = {topic->topic, partition, &reach->deleted_until_us[partition]};
            g_array_append_val(reading->spans, span);
        }
    }
    g_autofree struct topic_settings *settings = g_new(struct topic_settings, names->len);
    broker_describe(broker, (const char *const *)names->pdata, names->len, TIMEOUT_MS, settings);
    for (guint i = 0; i < names->len; i++)
        ((struct topic_reach *)g_hash_table_lookup(topics, names->pdata[i]))->compacted =
            settings[i].compacted;
    return true;
}

/* Stores in that field of each span the offset at `moment`: a time, or the beginning or the end. */
static bool ask_offsets(const struct reading *reading, const struct broker *broker, int64_t moment,
                        size_t field, struct error *err)
{
    g_autoptr(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(0);
    for (guint i = 0; i < reading->spans->len; i++) {
        const struct span *span = span_at(reading, i);
        rd_kafka_topic_partition_list_add(list, span->name, span->partition)->offset = moment;
    }
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(broker->client, list, TIMEOUT_MS);
    for (const rd_kafka_topic_partition_t *at = list->elems; at < list->elems + list->cnt; at++) {
        if (at->err)
            return fail_on(at->topic, at->err, err);
        G_STRUCT_MEMBER(int64_t, find_span(reading, at->topic, at->partition), field) = at->offset;
    }
    if (code)
        return fail_on(NULL, code, err);
    return true;
}

static bool measure_spans(struct reading *reading, const struct broker *committed,
                          const struct broker *uncommitted, int64_t since_us, struct error *err)
{
    bool has_since = since_us / 1000 > CLOCK_MARGIN_MS;
    if (!ask_offsets(reading, uncommitted, RD_KAFKA_OFFSET_BEGINNING, offsetof(struct span, oldest),
                     err) ||
        !ask_offsets(reading, uncommitted, RD_KAFKA_OFFSET_END, offsetof(struct span, end), err) ||
        !ask_offsets(reading, committed, RD_KAFKA_OFFSET_END, offsetof(struct span, stable), err))
        return false;
    if (has_since && !ask_offsets(reading, uncommitted, since_us / 1000 - CLOCK_MARGIN_MS,
                                  offsetof(struct span, start), err))
        return false;
    for (guint i = 0; i < reading->spans->len; i++) {
        struct span *span = span_at(reading, i);
        if (!has_since)
            span->start = span->oldest;
        if (span->start < 0 || span->start > span->end)
            span->start = span->end;
        span->stable = CLAMP(span->stable, span->start, span->end);
        span->follows_deletion = span->oldest > 0 && span->start == span->oldest;
        *span->deleted_until_us = span->follows_deletion ? INT64_MAX : 0;
        reading->progress.total += span->end - span->start;
        if (span->stable < span->end)
            log_warning("a transaction is open in \"%s\" partition %d, so the records from its "
                        "start on count as present, even aborted ones",
                        span->name, span->partition);
    }
    return true;
}

static void close_span(struct reading *reading, struct span *span)
{
    if (!span->topic)
        return;
    reading->open_spans--;
    rd_kafka_consume_stop(span->topic, span->partition);
    g_clear_pointer(&span->topic, rd_kafka_topic_destroy);
}

/* Once its queue was full, librdkafka stops fetching for a second, or until a request wakes that
 * broker's thread. Returns NULL where no record comes in time. */
static rd_kafka_message_t *next_message(struct reading *reading, rd_kafka_queue_t *queue)
{
    rd_kafka_message_t *message = rd_kafka_consume_queue(queue, LULL_MS);
    for (int64_t end_ms = message ? 0 : clock_ms() + TIMEOUT_MS; !message && clock_ms() < end_ms;) {
        do
            reading->woken = (reading->woken + 1) % reading->spans->len;
        while (!span_at(reading, reading->woken)->topic);
        const struct span *span = span_at(reading, reading->woken);
        rd_kafka_query_watermark_offsets(reading->client, span->name, span->partition,
                                         &(int64_t){0}, &(int64_t){0}, TIMEOUT_MS);
        rd_kafka_poll(reading->client, 0);
        message = rd_kafka_consume_queue(queue, 10 * LULL_MS);
    }
    return message;
}

static void take_record(struct reading *reading, struct span *span,
                        const rd_kafka_message_t *message, struct arena *arena)
{
    arena_reset(arena);
    struct record record = kafka_record_of(message, arena);
    if (span->follows_deletion && record.timestamp_ms > 0)
        *span->deleted_until_us = MIN(record.timestamp_ms, INT64_MAX / 1000 - 1) * 1000 + 999;
    span->follows_deletion = false;
    reading->each(reading->context, &record);
    progress_show(&reading->progress, ++reading->count);
}

static bool drain(struct reading *reading, rd_kafka_queue_t *queue, struct error *err)
{
    __attribute__((cleanup(arena_free))) struct arena arena = {0};
    while (reading->open_spans > 0) {
        g_autoptr(rd_kafka_message_t) message = next_message(reading, queue);
        if (!message)
            return fail_on(span_at(reading, reading->woken)->name, RD_KAFKA_RESP_ERR__TIMED_OUT,
                           err);
        const char *name = message->rkt ? rd_kafka_topic_name(message->rkt) : NULL;
        if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            return fail_on(name, message->err, err);
        struct span *span = find_span(reading, name, message->partition);
        if (!message->err)
            take_record(reading, span, message, &arena);
        if (message->err || message->offset >= span->stop - 1)
            close_span(reading, span);
    }
    return true;
}

static bool open_span(struct reading *reading, struct span *span, int64_t start, int64_t stop,
                      rd_kafka_queue_t *queue, struct error *err)
{
    if (start == stop)
        return true;
    span->topic = rd_kafka_topic_new(reading->client, span->name, NULL);
    span->stop = stop;
    reading->open_spans++;
    if (rd_kafka_consume_start_queue(span->topic, span->partition, start, queue) != 0)
        return fail_on(span->name, rd_kafka_last_error(), err);
    return true;
}

/* Reads each span up to its stable offset, or else from there on. It uses the simple consumer,
 * which needs no group and so no right to one. */
static bool consume(struct reading *reading, const struct broker *broker, bool stable,
                    struct error *err)
{
    reading->client = broker->client;
    rd_kafka_queue_t *queue = rd_kafka_queue_new(broker->client);
    bool ok = true;
    for (guint i = 0; ok && i < reading->spans->len; i++) {
        struct span *span = span_at(reading, i);
        ok = open_span(reading, span, stable ? span->start : span->stable,
                       stable ? span->stable : span->end, queue, err);
    }
    ok = ok && drain(reading, queue, err);
    for (guint i = 0; i < reading->spans->len; i++)
        close_span(reading, span_at(reading, i));
    rd_kafka_queue_destroy(queue);
    return ok;
}

/* Only a read_committed client leaves out aborted records, but it cannot see past another
 * producer's open transaction. So a second client reads what lies behind one. */
bool topics_read(const struct config *config, GHashTable *topics, int64_t since_us, record_fn *each,
                 void *context, struct error *err)
{
    GUARD(broker_close) struct broker *committed = broker_open(config, CONNECT_TIMEOUT_MS, err);
    if (!committed)
        return false;
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    g_autoptr(GHashTable) first_spans = g_hash_table_new(g_str_hash, g_str_equal);
    struct reading reading = {spans, first_spans, each, context,
                              .progress = {.what = "verify, records"}};
    if (!list_spans(&reading, committed, topics, err))
        return false;
    if (spans->len == 0)
        return true;
    GUARD(broker_close)
    struct broker *uncommitted = broker_open_uncommitted(config, CONNECT_TIMEOUT_MS, err);
    if (!uncommitted || !measure_spans(&reading, committed, uncommitted, since_us, err))
        return false;
    bool ok = consume(&reading, committed, true, err) && consume(&reading, uncommitted, false, err);
    progress_end(&reading.progress);
    return ok;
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
