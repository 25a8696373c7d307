/* Decides where and when to look for work, and claims what it finds. All that it remembers is a
 * hint: losing it costs time, never order or an event. One thread at a time. */
#pragma once

#include "inbox/process/claim.h"

/* Starts with its first two members set, and the rest 0. */
struct search {
    const struct inbox *inbox;
    struct routes *routes;

    int wanted;        /* rows to ask for; follows how many found room last time */
    int64_t floor;     /* fresh rows well below this number are not looked for */
    bool glancing;     /* but the next look is from the very start */
    int64_t glance_ms; /* when a poll may ask for that again */
    int64_t look_ms;   /* when to look at the oldest rows */
    bool crowded;      /* they hid others last time */

    bool lap_owed, in_lap; /* the walk over all lanes */
    int64_t walk_from, walk_ms;

    bool quiet; /* no process has a claim, and no retry is due within poll_interval */
};

/* There may be new rows. */
void search_wake(struct search *search);
/* The same, and now and then there may be one with an old number. */
void search_poll(struct search *search);
/* There may be rows anywhere. */
void search_restart(struct search *search);
/* The job's lanes are free again. */
void search_job_over(struct search *search, const struct job *job);

/* When the next step is due, on clock_ms(); INT64_MAX where only one of the above will bring one.
 */
int64_t search_due_ms(const struct search *search);
/* Whether the steps so far have shown that there is nothing to do or to wait for. */
bool search_is_idle(const struct search *search);

/* Takes that step, and adds the jobs that it claimed to the empty `jobs`. */
MUST_CHECK bool search_step(struct search *search, struct db *db, struct room room, GPtrArray *jobs,
                            struct error *err);
