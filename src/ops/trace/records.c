#include "ops/trace/records.h"

#include "base/clock.h"
#include "ops/broker.h"
#include "registry/deserializer.h"

enum {
    /* What one pass reads at most, shared among its partitions. */
    PASS_RECORDS = 100000,
    LEAST_SPAN_RECORDS = 200,
    MOST_PARTITIONS = 2000,
    MARGIN_MS = 1000,
    LULL_MS = 10,
};

struct reader {
    const struct config *config;
    const struct format *format;
    int timeout_ms;
    struct broker *committed, *uncommitted;
    struct deserializer *deserializer;
};

/* One partition. Its records from `stable` on are behind an open transaction. */
struct span {
    const char *name;
    int partition;
    bool has_key;
    int64_t oldest, then, stable, end;
    /* Of the present pass: */
    int64_t start, stop;
    rd_kafka_topic_t *topic;
};

enum pass {
    PASS_KEY_FROM_THEN,
    PASS_OTHERS_FROM_THEN, /* partitions may have been added, which moves keys */
    PASS_UNSTABLE,
    PASS_BEFORE_THEN, /* a time column can run ahead of the commit */
    PASS_NEWEST,
    PASS_COUNT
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

static struct span *span_at(const struct searching *self, guint index)
{
    return &g_array_index(self->spans, struct span, index);
}

static struct span *find_span(const struct searching *self, const char *topic, int partition)
{
    struct span *span = span_at(self, 0);
    while (span->partition != partition || !g_str_equal(span->name, topic))
        span++;
    return span;
}

static bool fail_on(rd_kafka_resp_err_t code, struct error *err)
{
    kafka_explain(code, NULL, err);
    return false;
}

static void list_spans(const struct searching *self)
{
    const struct record_query *query = self->query;
    struct slice key = query->record_key;
    for (guint i = 0; i < query->topics->len; i++) {
        const rd_kafka_metadata_topic_t *topic =
            broker_topic(self->reader->committed, query->topics->pdata[i]);
        int count = topic ? topic->partition_cnt : 0;
        int keyed = key.data && count ? rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.size,
                                                                         count, NULL, NULL)
                                      : -1;
        for (int partition = 0; partition < count; partition++) {
            struct span span = {topic->topic, partition, keyed < 0 || keyed == partition};
            if (query->partition >= 0 ? partition != query->partition : query->key && !span.has_key)
                continue;
            if (self->spans->len < MOST_PARTITIONS)
                g_array_append_val(self->spans, span);
            else
                self->result->is_cut_short = true;
        }
    }
}

/* Stores in that field of each span the offset at `moment`: a time, or the beginning or the end. */
static bool ask_offsets(const struct searching *self, const struct broker *broker, int64_t moment,
                        size_t field, struct error *err)
{
    g_autoptr(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(0);
    for (guint i = 0; i < self->spans->len; i++)
        rd_kafka_topic_partition_list_add(list, span_at(self, i)->name, span_at(self, i)->partition)
            ->offset = moment;
    rd_kafka_resp_err_t code =
        rd_kafka_offsets_for_times(broker->client, list, self->reader->timeout_ms);
    if (code)
        return fail_on(code, err);
    for (const rd_kafka_topic_partition_t *at = list->elems; at < list->elems + list->cnt; at++) {
        if (at->err)
            return fail_on(at->err, err);
        G_STRUCT_MEMBER(int64_t, find_span(self, at->topic, at->partition), field) = at->offset;
    }
    return true;
}

static bool measure_spans(const struct searching *self, struct error *err)
{
    const struct record_query *query = self->query;
    const struct broker *broker = self->reader->committed;
    int64_t from_ms = query->offset < 0 ? query->from_us / 1000 - MARGIN_MS : 0;
    if (!ask_offsets(self, broker, RD_KAFKA_OFFSET_BEGINNING, offsetof(struct span, oldest), err) ||
        !ask_offsets(self, broker, RD_KAFKA_OFFSET_END, offsetof(struct span, stable), err))
        return false;
    if (from_ms > 0 && !ask_offsets(self, broker, from_ms, offsetof(struct span, then), err))
        return false;
    for (guint i = 0; i < self->spans->len; i++) {
        struct span *span = span_at(self, i);
        if (query->offset >= 0)
            span->then = MAX(query->offset, span->oldest);
        else if (from_ms <= 0 || span->then < 0)
            span->then = span->stable;
        span->then = MIN(span->then, span->stable);
        self->result->may_be_deleted |= span->has_key && span->oldest > MAX(query->offset, 0) &&
                                        (span->then == span->oldest || from_ms <= 0);
    }
    return true;
}

/* Says what that pass reads of the span, and whether it leaves out some that no other pass reads.
 */
static bool plan_span(const struct record_query *query, enum pass pass, int64_t most,
                      struct span *span)
{
    int64_t reached = MIN(span->then + most, span->stable);
    span->start = span->stop = 0;
    if (pass == (span->has_key ? PASS_KEY_FROM_THEN : PASS_OTHERS_FROM_THEN)) {
        span->start = span->then;
        span->stop = query->offset >= 0 ? MIN(query->offset + 1, span->stable) : reached;
        return query->only_from_then && query->offset < 0 && reached < span->stable;
    }
    if (pass == PASS_UNSTABLE) {
        span->start = span->stable;
        span->stop = MIN(span->stable + most, span->end);
        return span->stop < span->end;
    }
    if (pass == PASS_BEFORE_THEN && !query->only_from_then) {
        span->start = MAX(span->then - most, span->oldest);
        span->stop = span->then;
        return span->start > span->oldest;
    }
    if (pass == PASS_NEWEST && !query->only_from_then) {
        span->start = MAX(span->stable - most, reached);
        span->stop = span->stable;
        return span->start > reached;
    }
    return false;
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
            while (!span_at(self, woken)->topic);
            rd_kafka_query_watermark_offsets(client, span_at(self, woken)->name,
                                             span_at(self, woken)->partition, &(int64_t){0},
                                             &(int64_t){0}, self->reader->timeout_ms);
            continue;
        }
        if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            return fail_on(message->err, err);
        struct span *span = find_span(self, rd_kafka_topic_name(message->rkt), message->partition);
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
    return reader->uncommitted && ask_offsets(self, reader->uncommitted, RD_KAFKA_OFFSET_END,
                                              offsetof(struct span, end), err);
}

static bool run_pass(struct searching *self, enum pass pass, struct error *err)
{
    if (pass == PASS_UNSTABLE && !prepare_unstable(self, err))
        return false;
    rd_kafka_t *client =
        (pass == PASS_UNSTABLE ? self->reader->uncommitted : self->reader->committed)->client;
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    int64_t most = MAX(PASS_RECORDS / self->spans->len, LEAST_SPAN_RECORDS);
    bool ok = true;
    for (guint i = 0; ok && i < self->spans->len; i++) {
        struct span *span = span_at(self, i);
        self->result->is_cut_short |= plan_span(self->query, pass, most, span);
        if (span->start >= span->stop)
            continue;
        span->topic = rd_kafka_topic_new(client, span->name, NULL);
        self->open_spans++;
        if (rd_kafka_consume_start_queue(span->topic, span->partition, span->start, queue) != 0)
            ok = fail_on(rd_kafka_last_error(), err);
    }
    ok = ok && drain(self, client, queue, pass, err);
    for (guint i = 0; i < self->spans->len; i++)
        close_span(self, span_at(self, i));
    rd_kafka_queue_destroy(queue);
    return ok;
}

bool reader_search(struct reader *reader, const struct record_query *query,
                   struct record_result *result, struct error *err)
{
    *result = (struct record_result){0};
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    struct searching self = {reader, query, result, spans,
                             .end_ms = clock_ms() + reader->timeout_ms};
    list_spans(&self);
    result->partitions = (int)spans->len;
    if (spans->len == 0)
        return true;
    bool ok = measure_spans(&self, err);
    enum pass end = query->offset >= 0 ? PASS_OTHERS_FROM_THEN : PASS_COUNT;
    for (enum pass pass = 0; ok && pass < end && !is_over(&self); pass++)
        ok = run_pass(&self, pass, err);
    arena_free(&self.arena);
    return ok;
}
