#include "ops/trace/spans.h"

enum {
    /* What one pass reads at most, shared among its partitions. */
    PASS_RECORDS = 100000,
    LEAST_SPAN_RECORDS = 200,
    MOST_PARTITIONS = 2000,
    MARGIN_MS = 1000,
};

bool spans_fail(rd_kafka_resp_err_t code, struct error *err)
{
    kafka_explain(code, NULL, err);
    return false;
}

GArray *spans_new(const struct broker *broker, const struct record_query *query,
                  struct record_result *result)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    struct slice key = query->record_key;
    for (guint i = 0; i < query->topics->len; i++) {
        const rd_kafka_metadata_topic_t *topic = broker_topic(broker, query->topics->pdata[i]);
        int count = topic ? topic->partition_cnt : 0;
        int keyed = -1;
        if (key.data && count > 0)
            keyed = rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.size, count, NULL, NULL);
        for (int partition = 0; partition < count; partition++) {
            struct span span = {topic->topic, partition, keyed < 0 || keyed == partition};
            if (query->partition >= 0 ? partition != query->partition : query->key && !span.has_key)
                continue;
            if (spans->len < MOST_PARTITIONS)
                g_array_append_val(spans, span);
            else
                result->is_cut_short = true;
        }
    }
    result->partitions = (int)spans->len;
    return spans;
}

struct span *spans_find(const GArray *spans, const char *topic, int partition)
{
    struct span *span = span_at(spans, 0);
    while (span->partition != partition || !g_str_equal(span->name, topic))
        span++;
    return span;
}

/* Stores in that field of each span the offset at `moment`: a time, or the beginning or the end. */
static bool ask_offsets(GArray *spans, const struct broker *broker, int timeout_ms, int64_t moment,
                        size_t field, struct error *err)
{
    g_autoptr(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(0);
    for (guint i = 0; i < spans->len; i++) {
        const struct span *span = span_at(spans, i);
        rd_kafka_topic_partition_list_add(list, span->name, span->partition)->offset = moment;
    }
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(broker->client, list, timeout_ms);
    if (code)
        return spans_fail(code, err);
    for (const rd_kafka_topic_partition_t *at = list->elems; at < list->elems + list->cnt; at++) {
        if (at->err)
            return spans_fail(at->err, err);
        G_STRUCT_MEMBER(int64_t, spans_find(spans, at->topic, at->partition), field) = at->offset;
    }
    return true;
}

bool spans_measure(GArray *spans, const struct broker *committed, int timeout_ms,
                   const struct record_query *query, struct record_result *result,
                   struct error *err)
{
    int64_t from_ms = query->offset < 0 ? query->from_us / 1000 - MARGIN_MS : 0;
    /* The end comes last, so that no other offset is beyond it. */
    if (!ask_offsets(spans, committed, timeout_ms, RD_KAFKA_OFFSET_BEGINNING,
                     offsetof(struct span, oldest), err))
        return false;
    if (from_ms > 0 &&
        !ask_offsets(spans, committed, timeout_ms, from_ms, offsetof(struct span, then), err))
        return false;
    if (!ask_offsets(spans, committed, timeout_ms, RD_KAFKA_OFFSET_END,
                     offsetof(struct span, stable), err))
        return false;
    for (guint i = 0; i < spans->len; i++) {
        struct span *span = span_at(spans, i);
        if (query->offset >= 0)
            span->then = query->offset;
        else if (from_ms <= 0 || span->then < 0)
            span->then = span->stable;
        span->then = MIN(MAX(span->then, span->oldest), span->stable);
        result->may_be_deleted |=
            span->has_key && span->oldest > 0 && (span->then == span->oldest || from_ms <= 0);
    }
    return true;
}

bool spans_find_ends(GArray *spans, const struct broker *uncommitted, int timeout_ms,
                     struct error *err)
{
    return ask_offsets(spans, uncommitted, timeout_ms, RD_KAFKA_OFFSET_END,
                       offsetof(struct span, end), err);
}

static bool plan_span(const struct record_query *query, enum pass pass, int64_t most,
                      struct span *span)
{
    int64_t reached = MIN(span->then + most, span->stable);
    span->start = span->stop = 0;
    if (pass == (span->has_key ? PASS_KEY_FROM_THEN : PASS_OTHERS_FROM_THEN)) {
        span->start = span->then;
        span->stop = query->offset >= 0 ? MIN(query->offset + 1, span->stable) : reached;
        return query->only_from_then && reached < span->stable;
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

bool spans_plan(GArray *spans, const struct record_query *query, enum pass pass)
{
    int64_t most = MAX(PASS_RECORDS / spans->len, LEAST_SPAN_RECORDS);
    bool leaves_out = false;
    for (guint i = 0; i < spans->len; i++)
        leaves_out |= plan_span(query, pass, most, span_at(spans, i));
    return leaves_out;
}
