/* Takes leases on the first rows of lanes, and keeps them. One thread at a time. */
#pragma once

#include "inbox/process/job.h"

/* What the process can take on. Remote handlers' room is in their routes. */
struct room {
    int workers;
    int64_t bytes; /* for remote events */
};

/* Where to look: at up to `depth` times its count of rows of each lane, and `most` in all. */
struct hints {
    const char *lanes, *counts; /* SQL arrays */
    int depth, most;
};

/* Claims what there is room for at the front of those lanes. Adds the jobs, whose claims are
 * committed, to `jobs`. `met_new_type` is set where the lists of types in routes.h have grown. */
MUST_CHECK bool claim_lanes(struct db *db, const struct inbox *inbox, struct routes *routes,
                            struct room room, struct hints hints, GPtrArray *jobs,
                            bool *met_new_type, struct error *err);

/* Extends the leases of the jobs in the set `held`, gives up the claims in the SQL array `lost`,
 * and takes over those that have run out. `released` says whether that made rows ready. */
MUST_CHECK bool claim_renew(struct db *db, const struct inbox *inbox, GHashTable *held,
                            const GString *lost, bool *released, struct error *err);
