/* Audits the outbox against Kafka: is each row's id on the topic that the row goes to?
 *
 * A pass reads the table and keeps a digest of each event, then reads the topics and ticks digests
 * off, then reads the table again to name what is left. The table comes first, so whatever it calls
 * sent is in Kafka before the topics' ends are taken. */
#pragma once

#include "ops/rows.h"
#include "outbox/outboxes.h"

enum audit_result {
    AUDIT_FOUND,
    AUDIT_MISSING,
    AUDIT_PARKED,
    AUDIT_UNDER_WAY,
    AUDIT_EXPIRED, /* Kafka may have deleted it, by retention or compaction */
    AUDIT_WAITING, /* for its due time */
    AUDIT_COUNT,
};

struct audit {
    const struct outboxes *outboxes;
    struct row_reader reader;
    int64_t memory_bytes;
    bool has_gap; /* so the slot will not bring the rows that are still pending */
    row_fn *on_missing;
    void *context;
    int64_t counts[AUDIT_COUNT]; /* the result; starts as {0} */
};

MUST_CHECK bool audit_run(struct audit *audit, struct error *err);
