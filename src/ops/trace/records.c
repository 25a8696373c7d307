#include "ops/trace/records.h"

#include "base/clock.h"
#include "ops/trace/spans.h"
#include "registry/deserializer.h"

enum {
    LULL_MS = 10,
};

struct reader {
    const struct config *config;
    const struct format *format;
    int timeout_ms;
    struct broker *committed, *uncommitted;
    struct deserializer *deserializer;
};

struct searching {
    struct reader *reader;
    const struct record_query *query;
    struct record_result *result;
    GArray *spans;
    int open_spans;
    int64_t end_ms;
    struct arena arena;
};

struct reader *reader_open(const struct config *config, bool as_relay, int timeout_ms,
                           struct error *err)
{
    struct broker *broker = broker_open(config, timeout_ms, err);
    if (!broker)
        return NULL;
    struct reader *reader = g_new(struct reader, 1);
    *reader =
        (struct reader){config, format_get(as_relay ? config->relay.format : config->inbox.format),
                        timeout_ms, broker, .deserializer = deserializer_new(config)};
    return reader;
}

void reader_close(struct reader *reader)
{
    broker_close(reader->committed);
    g_clear_pointer(&reader->uncommitted, broker_close);
    g_clear_pointer(&reader->deserializer, deserializer_free);
    g_free(reader);
}

GPtrArray *reader_topics(const struct reader *reader)
{
    const rd_kafka_metadata_t *metadata = reader->committed->metadata;
    GPtrArray *names = g_ptr_array_new();
    for (int i = 0; i < metadata->topic_cnt; i++) {
        if (!g_str_has_prefix(metadata->topics[i].topic, "__"))
            g_ptr_array_add(names, metadata->topics[i].topic);
    }
    return names;
}

/* The format finds the id also where the value cannot be read. */
static struct received decode(struct searching *self, struct record record, bool with_value)
{
    const struct reader *reader = self->reader;
    const struct avro_schema *avro = NULL;
    struct error unreadable;
    struct slice value = record.value;
    if (!with_value)
        record.value = (struct slice){0};
    if (reader->deserializer && (with_value || self->query->key) &&
        !deserializer_decode(reader->deserializer, &record, &avro, &self->arena, &unreadable))
        self->result->is_cut_short |= unreadable.kind == ERROR_TRANSIENT;
    if (!with_value)
        record.value = value;
    struct received event = {.key = record.key,
                             .payload = record.value,
                             .headers = record.headers,
                             .header_count = record.header_count};
    (void)reader->format->decode(reader->config, &record, &event, &self->arena, &unreadable);
    return event;
}

static bool matches(const struct record_query *query, const struct received *event, int64_t offset)
{
    if (query->offset >= 0)
        return offset == query->offset;
    if (query->key)
        return event->id.data && slice_is(event->key, query->key);
    if (g_uuid_string_is_valid(query->id))
        return event->id.size == strlen(query->id) &&
               g_ascii_strncasecmp(event->id.data, query->id, event->id.size) == 0;
    return slice_is(event->id, query->id) &&
           (!query->source || !event->source.data || slice_is(event->source, query->source));
}

static void take_record(struct searching *self, const rd_kafka_message_t *message, enum pass pass)
{
    arena_reset(&self->arena);
    struct record record = kafka_record_of(message, &self->arena);
    struct received event = decode(self, record, false);
    self->result->read++;
    if (!matches(self->query, &event, message->offset))
        return;
    event = decode(self, record, true);
    self->result->found++;
    self->query->found(self->query->context, &(struct found_record){&record, message->offset,
                                                                    &event, pass == PASS_UNSTABLE});
}

static bool is_over(const struct searching *self)
{
    bool is_late = clock_ms() >= self->end_ms;
    self->result->is_cut_short |= is_late;
    return is_late || (self->result->found > 0 && !self->query->key);
}

static void close_span(struct searching *self, struct span *span)
{
    if (!span->topic)
        return;
    self->open_spans--;
    rd_kafka_consume_stop(span->topic, span->partition);
    g_clear_pointer(&span->topic, rd_kafka_topic_destroy);
}

static bool drain(struct searching *self, rd_kafka_t *client, rd_kafka_queue_t *queue,
                  enum pass pass, struct error *err)
{
    for (guint woken = 0; self->open_spans > 0 && !is_over(self);) {
        g_autoptr(rd_kafka_message_t) message = rd_kafka_consume_queue(queue, LULL_MS);
        if (!message) {
            /* Once its queue was full, librdkafka stops fetching until a request wakes it. */
            do
                woken = (woken + 1) % self->spans->len;
            while (!span_at(self->spans, woken)->topic);
            rd_kafka_query_watermark_offsets(client, span_at(self->spans, woken)->name,
                                             span_at(self->spans, woken)->partition, &(int64_t){0},
                                             &(int64_t){0}, self->reader->timeout_ms);
            continue;
        }
        if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            return spans_fail(message->err, err);
        struct span *span =
            spans_find(self->spans, rd_kafka_topic_name(message->rkt), message->partition);
        if (!message->err && message->offset < span->stop)
            take_record(self, message, pass);
        if (message->err || message->offset >= span->stop - 1)
            close_span(self, span);
    }
    return true;
}

/* Only a read_committed client leaves out aborted records, but it cannot see past an open
 * transaction. So a second client reads what lies behind one. */
static bool prepare_unstable(const struct searching *self, struct error *err)
{
    struct reader *reader = self->reader;
    if (!reader->uncommitted)
        reader->uncommitted = broker_open_uncommitted(reader->config, reader->timeout_ms, err);
    return reader->uncommitted &&
           spans_find_ends(self->spans, reader->uncommitted, reader->timeout_ms, err);
}

static bool run_pass(struct searching *self, enum pass pass, struct error *err)
{
    if (pass == PASS_UNSTABLE && !prepare_unstable(self, err))
        return false;
    rd_kafka_t *client =
        (pass == PASS_UNSTABLE ? self->reader->uncommitted : self->reader->committed)->client;
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    self->result->is_cut_short |= spans_plan(self->spans, self->query, pass);
    bool ok = true;
    for (guint i = 0; ok && i < self->spans->len; i++) {
        struct span *span = span_at(self->spans, i);
        if (span->start >= span->stop)
            continue;
        span->topic = rd_kafka_topic_new(client, span->name, NULL);
        self->open_spans++;
        if (rd_kafka_consume_start_queue(span->topic, span->partition, span->start, queue) != 0)
            ok = spans_fail(rd_kafka_last_error(), err);
    }
    ok = ok && drain(self, client, queue, pass, err);
    for (guint i = 0; i < self->spans->len; i++)
        close_span(self, span_at(self->spans, i));
    rd_kafka_queue_destroy(queue);
    return ok;
}

bool reader_search(struct reader *reader, const struct record_query *query,
                   struct record_result *result, struct error *err)
{
    *result = (struct record_result){0};
    g_autoptr(GArray) spans = spans_new(reader->committed, query, result);
    struct searching self = {reader, query, result, spans,
                             .end_ms = clock_ms() + reader->timeout_ms};
    if (spans->len == 0)
        return true;
    bool ok = spans_measure(spans, reader->committed, reader->timeout_ms, query, result, err);
    enum pass end = query->offset >= 0 ? PASS_OTHERS_FROM_THEN : PASS_COUNT;
    for (enum pass pass = 0; ok && pass < end && !is_over(&self); pass++)
        ok = run_pass(&self, pass, err);
    arena_free(&self.arena);
    return ok;
}
