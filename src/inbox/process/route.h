/* A handler as the processor runs it, and how much it can take on. Only the dispatcher changes a
 * route; other threads may read what never changes. No I/O, and the time is an argument. */
#pragma once

#include "base/metrics.h"
#include "inbox/process/throttle.h"

#include <stdatomic.h>

enum fate {
    FATE_NONE, /* it did not run, and stays as it was */
    FATE_DONE,
    FATE_SKIPPED,
    FATE_RETRY,
    FATE_POSTPONED, /* a retry that costs no attempt */
    FATE_THROTTLED, /* the same, at the receiver's wish */
    FATE_DEAD,
    FATE_PARKED, /* dead without a further attempt */
    FATE_ALONE,  /* it held its batch up, and gets a transaction of its own at no charge */
    FATE_COUNT,
};

/* The name by which the SQL functions know it. */
const char *fate_name(enum fate fate);

struct route {
    const struct handler_config *handler; /* NULL for events that no handler runs on */
    struct retries retries;
    int number;        /* from 1; its place in routes.functions */
    bool is_remote;    /* its events go to the sender one by one, and not into batches */
    bool is_elsewhere; /* a worker or another process runs its events, which hold their lanes */
    bool takes_batch;  /* its function takes an array of rows */
    bool has_rate;
    bool is_paused;
    int allowance;                       /* what rate_limit allows in the claim being planned */
    struct metric *outcomes[FATE_COUNT]; /* NULL for fates that are not counted */
    struct metric *durations;
    int64_t saved_done, saved_failed; /* how much of those counts the database has */
    _Atomic int64_t quiet_until_ms;   /* limits the log lines about retries */

    int running, retrying; /* remote calls under way, and how many of them are retries */
    struct throttle throttle;
    int64_t rate_due_ms; /* its rate_limit allows nothing before this */
    int64_t cost_us;     /* what one event last took in a batch; negative while unknown */
};

/* How many of `places` retries may fill. The rest is kept for fresh events. */
int retry_share(int places);

/* How many more of its fresh events, or of its retries, may start now. Batches also need a worker.
 */
int route_room(const struct route *route, bool for_retries, int64_t now_ms);

/* When a rest or its rate_limit lets it go on, or INT64_MAX where neither is stopping it. */
int64_t route_opens_ms(const struct route *route, int64_t now_ms);
