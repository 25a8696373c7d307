/* Deals the first rows of lanes out into jobs, as far as there is room. No I/O. */
#pragma once

#include "inbox/process/job.h"

#define PLAN_MAX_BATCH 1000

/* A pending row. */
struct head {
    int64_t lane, sequence, attempts;
    const unsigned char *token; /* a uuid_t */
    const char *type;
    bool run_alone;
    bool failed_before, is_due;
};

/* Starts with its first three members set, and the rest 0. */
struct plan {
    struct routes *routes;
    int free_workers;
    GPtrArray *jobs; /* the result; remote ones are counted in their routes' `running` */
    bool met_new_type;

    struct job *batch; /* the one that is being filled */
    int64_t batch_us;
    int64_t lane;
    enum {
        LANE_NONE,
        LANE_NEW,
        LANE_IN_BATCH,
        LANE_CLOSED
    } lane_state;
};

/* Rows come lane by lane, each lane from its front. What is taken of a lane has no gap, and goes to
 * one job. */
void plan_offer(struct plan *plan, const struct head *head);

/* Remembers how long the job's events took, which sizes later batches. */
void plan_learn(const struct job *job);
