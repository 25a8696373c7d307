/* Reads a topic up to its present end, and learns what Kafka no longer holds of it. */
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

/* Leaves out records that are well before `since_us`, unless that is 0. `reach` starts as {0}. */
MUST_CHECK bool topic_read(const struct broker *broker, const char *name, int64_t since_us,
                           record_fn *each, void *context, struct topic_reach *reach,
                           struct error *err);

/* Whether Kafka may have deleted that record of an event made at `time_us`; 0 is unknown. */
bool topic_may_have_deleted(const struct topic_reach *reach, const struct record *record,
                            int64_t time_us);
