/* Runs the SQL handlers of one job. Their writes, the marks and the claim's end are one
 * transaction. */
#pragma once

#include "inbox/process/settle.h"

/* After this long without work, the threads and connections that run handlers are given up. */
#define REST_AFTER_MS 30000

/* Batches whose handlers write the same rows would clash all the time, so after a clash they take
 * turns for a while. A processor's workers share one of these, which starts as all zeros. */
struct batch_turns {
    _Atomic int64_t after_lock_wait_ms, after_serialization_ms; /* until when */
    GMutex mutex;
};

enum batch_end {
    BATCH_OVER,        /* a handler's failure is an event's fate, and also ends this way */
    BATCH_NOT_STARTED, /* an error came before anything ran, so the job may be tried again */
    BATCH_BROKEN,      /* an error came later, and the job's claim may still stand */
};

/* Fills `err` unless the batch is over. Any thread may call it. */
enum batch_end batch_run(struct db *db, const struct tables *tables, const struct routes *routes,
                         struct batch_turns *turns, struct job *job, struct error *err);

/* Runs the job in the caller's transaction, which has stored its rows as processed, and commits.
 * The rows that do not get done are made pending. */
MUST_CHECK bool batch_run_stored(struct db *db, const struct tables *tables,
                                 const struct routes *routes, struct job *job, struct error *err);
