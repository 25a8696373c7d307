/* A job is a piece of work for the pool: a batch for a SQL worker or one event for the sender, each
 * under one claim, or the queue of outcomes. It has one owner at a time, and returns to the
 * dispatcher when it is over. No I/O. */
#pragma once

#include "base/arena.h"
#include "inbox/handlers/sender.h"
#include "inbox/process/route.h"

#include <uuid.h>

/* One event for one handler. */
struct item {
    uuid_t token;
    uuid_t id; /* what is claimed and marked: a task's id, or the token again */
    int64_t lane, sequence;
    int64_t attempts; /* before this one */
    struct route *route;
    bool is_held; /* it must stay pending, though the consumer has stored it as processed */
    int round;    /* how often its lane has changed handlers in this job before it */
    enum fate fate;
    char *error;
    /* Set where `error` is a SQL handler's. That may quote the event, so only this is logged. */
    char sqlstate[6];
    int64_t delay_ms; /* of a retry */
};

enum job_kind {
    JOB_BATCH,
    JOB_REMOTE,
    JOB_OUTCOMES, /* it has no claim and no items */
};

struct job {
    struct delivery delivery; /* of a remote job; first, so that it leads back to the job */
    struct arena texts;       /* what delivery.event borrows */
    size_t bytes;             /* their size */
    int64_t throttled_ms;     /* since its receiver first asked that event to wait, or 0 */
    enum job_kind kind;
    char claim[UUID_STR_LEN];
    GArray *items; /* of struct item */
    int lane_count;
    int64_t first_outcome; /* where a job for outcomes starts */
    bool took_all;         /* it found no more of them */
    bool has_tasks;        /* its items are tasks */
    bool has_retries;      /* its lanes start with retries */
    int64_t cost_us;       /* the time that one of its events took; 0 where none ran */
    int64_t handlers_us;   /* the time that all of them took */
    bool must_commit;      /* a handler left something that only the end of a transaction clears */
    bool lost;             /* its claim could not be ended */
};

struct job *job_new(enum job_kind kind);
void job_free(struct job *job);

static inline struct item *job_item(const struct job *job, guint index)
{
    return &g_array_index(job->items, struct item, index);
}

void item_decide(struct item *item, enum fate fate, const char *why);
/* Gives the item the fate of a failed attempt: a retry after the back-off, but not before
 * `least_delay_ms`, or death after the last attempt. */
void item_fail(struct item *item, const char *why, int64_t least_delay_ms);
/* Gives the one item of a remote job the fate that its verdict calls for. */
void job_judge_delivery(struct job *job);
