/* Which offsets of which partitions a search for records reads. It goes in passes, from the
 * likeliest place to the least likely, and each pass reads a bounded number. */
#pragma once

#include "ops/broker.h"
#include "ops/trace/records.h"

/* One partition. Its records from `stable` on are behind an open transaction. */
struct span {
    const char *name;
    int partition;
    bool has_key;
    int64_t oldest, then, stable, end; /* `then` is at the query's time or offset */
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

static inline struct span *span_at(const GArray *spans, guint index)
{
    return &g_array_index(spans, struct span, index);
}

/* A new array of struct span, which borrows the broker's names. */
GArray *spans_new(const struct broker *broker, const struct record_query *query,
                  struct record_result *result);
/* There must be one. */
struct span *spans_find(const GArray *spans, const char *topic, int partition);

/* Asks for all offsets but the ends. */
MUST_CHECK bool spans_measure(GArray *spans, const struct broker *committed, int timeout_ms,
                              const struct record_query *query, struct record_result *result,
                              struct error *err);
MUST_CHECK bool spans_find_ends(GArray *spans, const struct broker *uncommitted, int timeout_ms,
                                struct error *err);

/* Sets each start and stop. Returns whether that leaves out records which no other pass reads. */
bool spans_plan(GArray *spans, const struct record_query *query, enum pass pass);

/* Explains a client's error, and returns false. */
bool spans_fail(rd_kafka_resp_err_t code, struct error *err);
