/* Deals the first events of lanes out into jobs, as far as there is room. No I/O, and the time is
 * an argument. */
#pragma once

#include "inbox/process/job.h"

#define PLAN_MAX_BATCH 1000
/* How long a batch should take. Slower handlers get smaller batches, down to single events, which
 * also spreads them over the workers. */
#define PLAN_BATCH_US 50000

/* A pending row or task. */
struct head {
    int64_t lane, sequence, attempts;
    const unsigned char *token; /* a uuid_t */
    const unsigned char *task;  /* the same, or NULL for a row */
    const char *type;
    struct route *route;
    bool run_alone;
    bool is_retry, is_due;
};

/* Starts with the members up to `jobs` set, and the rest 0. */
struct plan {
    int64_t now_ms;
    int free_workers;
    int free_retry_workers; /* how many of those may take retries */
    bool takes_retries;
    bool parks_unhandled;
    /* The result. Its events are counted in their routes' `running`, `retrying` and `allowance`. */
    GPtrArray *jobs;

    /* The batches that are being filled, of fresh lanes and of retries. They are apart because a
     * failure is slow, and would use up the time of the fresh events behind it. */
    struct open_batch {
        struct job *job;
        int64_t cost_us;
    } batches[2];
    int64_t lane;
    bool lane_retries; /* the lane's first event is a retry */
    enum {
        LANE_NONE,
        LANE_NEW,
        LANE_IN_BATCH,
        LANE_CLOSED
    } lane_state;
};

/* Events come lane by lane, each lane from its front. What is taken of a lane has no gap, and goes
 * to one job. */
void plan_offer(struct plan *plan, const struct head *head);

/* Frees the job's place in its route, and remembers how long its events took, which sizes later
 * batches. */
void plan_job_over(const struct job *job);
/* Takes a job that has not started out of `jobs`, and frees it and its place. */
void plan_drop_job(GPtrArray *jobs, guint index);
