/* Inserts events into the inbox table in their order, and drops those that it already has. */
#pragma once

#include "base/metrics.h"
#include "inbox/store/arrival.h"
#include "inbox/store/inbox.h"

/* A batch ends once it has reached either. */
#define STORE_BATCH_EVENTS 2000
#define STORE_BATCH_BYTES (1024 * 1024)

struct store_counts {
    int64_t stored, repeated, refused;
};

struct store_batch {
    GArray *arrivals;    /* of struct arrival */
    struct arena *arena; /* for their refusals */
    /* They are dead letters, so one whose id another event has is stored under a derived token. */
    bool is_retry;
    const char *relay_slot; /* of the relay that stores them with no broker; NULL from Kafka */
};

/* Begins a transaction, stores the batch and wakes the processors; the caller commits. An event
 * that the table cannot hold, or whose id another event has, is left out and given a refusal. In a
 * batch that has processed arrivals, the former fails the call instead. */
MUST_CHECK bool store_begin(struct db *db, const struct inbox *inbox,
                            const struct store_batch *batch, struct store_counts *counts,
                            struct error *err);

enum store_state {
    STORE_OTHER, /* refused, pending or discarded */
    STORE_DONE,
    STORE_SKIPPED,
    STORE_DEAD,
};

/* A new array with the state of each arrival's row, in the transaction of store_begin(). */
enum store_state *store_states(struct db *db, const struct inbox *inbox, const GArray *arrivals,
                               struct error *err);

/* Keys, ids and headers are often binary, which is no reason to refuse an event. Such bytes are
 * stored as PostgreSQL prints a bytea, and the result is then in `hex`. */
struct slice store_as_text(GString *hex, struct slice bytes);

/* Whether the payload column is json or jsonb. An empty payload is stored there as JSON's null. */
static inline bool store_holds_json(const struct inbox *inbox)
{
    return g_str_has_prefix(inbox->payload_type, "json");
}

/* Adds to the metrics, once the transaction has committed. */
void store_report(struct store_counts counts);
