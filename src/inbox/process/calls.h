/* Calls the SQL handlers of one job, inside a transaction, and gives its events their fates. */
#pragma once

#include "inbox/process/batch.h"

#define SERIALIZATION_FAILURE "40001"
#define BATCH_TURNS_MS 60000

struct batch {
    struct db *db;
    const struct tables *tables;
    const struct routes *routes;
    struct batch_turns *turns;
    struct job *job;
    GPtrArray *runnable; /* of struct item: those that a handler is to run on, in order */
    bool is_stored;      /* the transaction has stored their rows, as processed */
};

static inline bool batch_is_alone(const struct batch *batch)
{
    return batch->job->items->len == 1 && !batch->is_stored;
}

/* A new array for batch.runnable. */
GPtrArray *calls_order(const struct job *job);

/* Events that it does not get to are left with FATE_NONE. After a failure the transaction is of no
 * more use. */
MUST_CHECK bool calls_run(const struct batch *batch, struct error *err);

/* Fails an attempt with a server's error. With a `free_fate`, that replaces the usual one. */
void calls_fail_item(struct item *item, enum fate free_fate, const char *code, const char *text);
