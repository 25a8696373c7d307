/* Ends jobs in the database: gives up their claims and records their events' fates. */
#pragma once

#include "inbox/process/job.h"
#include "inbox/process/outbox_marks.h"
#include "inbox/process/routes.h"

/* What a processor's threads work on. It never changes once loaded. */
struct tables {
    struct inbox *inbox;
    struct outbox_marks *outbox; /* with relay.sink = handlers, else NULL */
};

/* These three run in the caller's transaction. */

/* Deletes the jobs' claims, and sets held[n] to whether that of jobs[n] was still there. Where it
 * was not, another process has taken the events over, and they must be left alone. */
MUST_CHECK bool settle_release(struct db *db, struct job *const *jobs, size_t count, bool *held,
                               struct error *err);
/* Marks the rows or tasks, and the outbox rows that they came from. The caller has switched to the
 * application's search_path. */
MUST_CHECK bool settle_record(struct db *db, const struct tables *tables, struct job *const *jobs,
                              size_t count, struct error *err);
/* The same for rows that this transaction has stored as processed. */
MUST_CHECK bool settle_stored(struct db *db, const struct tables *tables, const struct job *job,
                              struct error *err);

/* Counts and logs the fates, once they are committed. */
void settle_report(const struct routes *routes, const struct job *job);

/* Works off some of walpost.inbox_outcome: it counts and logs the attempts of the application's
 * workers, and marks the outbox rows of events that had tasks. It ends the caller's transaction. */
MUST_CHECK bool settle_outcomes(struct db *db, const struct tables *tables,
                                const struct routes *routes, struct job *job, struct error *err);
