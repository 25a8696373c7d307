/* The relay: takes the slot, publishes the backlog, then streams. A first start, a crash and a
 * failover all begin the same way. */
#pragma once

#include "base/health.h"
#include "config/config.h"
#include "replication/lsn.h"

/* What is asked of it, and what outlives one session. */
struct relay_job {
    const struct config *config;
    bool until_now;  /* sets `until_lsn` once the database answers */
    lsn_t until_lsn; /* 0 is for ever */
    bool heals;      /* a gap, instead of failing with it */
    bool recovering; /* for `walpost recover`, which does not wait as a standby */
    bool relists;    /* adds `rows` to the backlog of a sound slot, once */
    enum backfill rows;

    bool healed;
    bool gap_seen;     /* by the last session, where the next could not see it */
    bool starts_again; /* the last session caught up, and a new stream takes over from it */
    int64_t catch_up_after_ms;
    int stalls; /* in a row */
    int64_t published, parked;
};

/* A session (base/supervisor.h) whose context is a struct relay_job. */
bool relay_session(void *job, struct health *health, struct error *err);

/* Does what `walpost recover` says, with `rows` pending or all. */
MUST_CHECK bool relay_recover(const struct config *config, enum backfill rows, struct error *err);
