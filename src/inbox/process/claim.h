/* Takes leases on the first events of lanes, and keeps them. One thread at a time. */
#pragma once

#include "inbox/process/job.h"
#include "inbox/process/routes.h"

/* One attempt to claim work. */
struct claiming {
    struct db *db;
    const struct inbox *inbox;
    struct routes *routes;
    struct room room;
    int64_t now_ms;
    bool takes_retries;
    unsigned turn; /* differs from the last attempt's, so that each handler gets to come first */

    /* The results. */
    GPtrArray *jobs;       /* their claims are committed, even where the call then failed */
    bool has_news;         /* the routes have learnt something, or more rows wait for their tasks */
    bool is_outdated;      /* nothing can be claimed until routes_refresh() */
    int64_t first_outcome; /* in walpost.inbox_outcome for this process; 0 where there is none */
};

/* Where to look: at up to `depth` times its count of rows of each lane, and `most` in all. */
struct hints {
    const char *lanes, *counts; /* SQL arrays */
    int depth, most;
};

/* Claims the rows at the front of those lanes that there is room for. */
MUST_CHECK bool claim_rows(struct claiming *claiming, struct hints hints, struct error *err);
/* Makes the tasks of new rows, and claims up to `wanted` of each handler's. */
MUST_CHECK bool claim_tasks(struct claiming *claiming, int wanted, struct error *err);

/* Extends the leases of the jobs in the set `held`, gives up the claims in the SQL array `lost`,
 * and takes over those that have run out. `released` says whether that made events ready. */
MUST_CHECK bool claim_renew(struct db *db, const struct inbox *inbox, GHashTable *held,
                            const GString *lost, bool *released, struct error *err);
