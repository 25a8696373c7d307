/* Runs the SQL handlers of one job. Their writes, the marks and the claim's end are one
 * transaction. */
#pragma once

#include "inbox/process/settle.h"

/* Runs in a transaction that the caller has begun, and ends it. A handler's failure is an event's
 * fate, not an error; after an error the job's claim may still stand. Any thread may call it. */
MUST_CHECK bool batch_run(struct db *db, const struct tables *tables, const struct routes *routes,
                          struct job *job, struct error *err);
