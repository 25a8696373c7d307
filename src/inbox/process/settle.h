/* Ends jobs in the database: gives up their claims and records their events' fates. */
#pragma once

#include "inbox/process/job.h"
#include "outbox/outbox.h"

/* What a processor's threads work on. It never changes once loaded. */
struct tables {
    struct inbox *inbox;
    struct outbox *outbox; /* with relay.sink = handlers, else NULL */
};

/* Both run in the caller's transaction. */

/* Deletes the jobs' claims, and sets held[n] to whether that of jobs[n] was still there. Where it
 * was not, another process has taken the events over, and they must be left alone. */
MUST_CHECK bool settle_release(struct db *db, struct job *const *jobs, size_t count, bool *held,
                               struct error *err);
/* Marks the inbox rows, and the outbox rows that they came from. */
MUST_CHECK bool settle_record(struct db *db, const struct tables *tables, struct job *const *jobs,
                              size_t count, struct error *err);

/* Counts and logs the fates, once they are committed. */
void settle_report(const struct job *job);
