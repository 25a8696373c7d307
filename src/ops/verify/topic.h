/* Reads topics up to their present end, and learns what Kafka no longer holds of them. */
#pragma once

#include "ops/broker.h"

struct topic_reach {
    bool exists, compacted;
    int partition_count;
    /* For each partition, the time up to which records have been deleted, or 0. Freed with
     * g_free(). */
    int64_t *deleted_until_us;
};

typedef void record_fn(void *context, const struct record *record);

/* Reads all of `topics`, a table from names to struct topic_reach, each of which starts as {0}.
 * Leaves out aborted records, and those that are well before `since_us`, unless that is 0. */
MUST_CHECK bool topics_read(const struct config *config, GHashTable *topics, int64_t since_us,
                            record_fn *each, void *context, struct error *err);

/* Whether Kafka may have deleted that record of an event made at `time_us`; 0 is unknown. */
bool topic_may_have_deleted(const struct topic_reach *reach, const struct record *record,
                            int64_t time_us);
