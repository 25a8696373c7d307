/* Audits the outbox against Kafka: is each row's id on the topic that the row goes to?
 *
 * A pass reads the table and keeps a digest of each event, then reads the topics and ticks digests
 * off, then reads the table again to name what is left. The table comes first, so whatever it calls
 * sent is in Kafka before the topics' ends are taken. */
#pragma once

#include "ops/rows.h"

enum verdict {
    VERDICT_FOUND,
    VERDICT_MISSING,
    VERDICT_PARKED,
    VERDICT_UNDER_WAY,
    VERDICT_EXPIRED, /* Kafka may have deleted it, by retention or compaction */
    VERDICT_COUNT,
};

struct audit {
    struct row_reader reader;
    int64_t memory_bytes;
    bool has_gap; /* so the slot will not bring the rows that are still pending */
    row_fn *on_missing;
    void *context;
    int64_t counts[VERDICT_COUNT]; /* the result; starts as {0} */
};

MUST_CHECK bool audit_run(struct audit *audit, struct error *err);
