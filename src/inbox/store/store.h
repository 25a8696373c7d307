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

/* Begins a transaction, stores the array of struct arrival and wakes the processors; the caller
 * commits. An event that the table cannot hold is left out and given a refusal, in `arena`. */
MUST_CHECK bool store_begin(struct db *db, const struct inbox *inbox, GArray *arrivals,
                            struct arena *arena, struct store_counts *counts, struct error *err);

/* Adds to the metrics, once the transaction has committed. */
void store_report(struct store_counts counts);
