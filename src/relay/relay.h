/* The relay takes the slot, publishes the backlog, and then streams. It does the same after a first
 * start, a crash and a failover, and when its tables have changed. */
#pragma once

#include "base/health.h"
#include "config/config.h"
#include "replication/lsn.h"

/* What the caller asks of the relay, and what one session passes on to the next. */
struct relay_job {
    const struct config *config;
    bool until_now;     /* sets `until_lsn` once the database answers */
    lsn_t until_lsn;    /* 0 is for ever */
    bool recovers_gaps; /* by itself, instead of failing */
    bool recovering;    /* for `walpost recover`, which does not wait as a standby */
    bool relists;       /* adds `rows` to the backlog of a sound slot, once */
    enum backfill rows;

    bool has_recovered;
    bool gap_seen;     /* the last session met a gap that leaves no trace in the catalogue */
    bool starts_again; /* the last session ended well, but a new one must go on from it */
    int64_t catch_up_after_ms;
    int stalls; /* in a row */
    int64_t published, parked;
    GHashTable *logged; /* as in struct admission; it lasts for one call of relay_session() */
};

/* The job of a relay that runs until it is stopped, as [relay] says. */
struct relay_job relay_job_of(const struct config *config);

/* A session (base/supervisor.h) whose context is a struct relay_job. */
bool relay_session(void *job, struct health *health, struct error *err);

/* Does what `walpost recover` says, with `rows` pending or all. */
MUST_CHECK bool relay_recover(const struct config *config, enum backfill rows, struct error *err);
