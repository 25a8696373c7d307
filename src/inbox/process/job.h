/* A job is what one claim covers: a batch for a SQL worker, or one event for the sender. It has
 * one owner at a time, and returns to the dispatcher when it is over. No I/O. */
#pragma once

#include "base/arena.h"
#include "inbox/handlers/sender.h"
#include "inbox/process/routes.h"

#include <uuid.h>

struct item {
    uuid_t token;
    int64_t lane, sequence;
    int64_t attempts; /* before this one */
    struct route *route;
    enum fate fate;
    char *error;
    bool error_quotes_data; /* so it is kept in the row, but not logged */
    int64_t delay_ms;       /* of a retry */
};

struct job {
    struct delivery delivery; /* of a remote job; first, so that it leads back to the job */
    struct arena texts;       /* what delivery.event borrows */
    size_t bytes;             /* their size */
    char claim[UUID_STR_LEN];
    GArray *items; /* of struct item */
    int lane_count;
    bool remote;
    int64_t cost_us; /* the time that one of its events took; 0 where none ran */
    bool lost;       /* its claim could not be ended */
};

struct job *job_new(bool remote);
void job_free(struct job *job);

static inline struct item *job_item(const struct job *job, guint index)
{
    return &g_array_index(job->items, struct item, index);
}

/* Gives the item the fate of a failed attempt: a retry after the back-off, but not before
 * `least_delay_ms`, or death after the last attempt. */
void item_fail(struct item *item, const struct inbox_config *config, const char *why,
               int64_t least_delay_ms);
void item_decide(struct item *item, enum fate fate, const char *why);
