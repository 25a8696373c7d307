/* The one path that every event takes, whether it is streamed, backfilled, replayed or retried:
 *
 *     source -> encoder -> sink -> checkpoint
 *
 * It owns the acknowledgement window between them. All calls come from one thread. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/checkpoint.h"

struct exactly_once;

enum on_refusal {
    REFUSAL_PARKS,
    REFUSAL_STOPS, /* settles what came before the event, then fails with ERROR_OPERATOR */
    REFUSAL_IS_LOGGED,
};

struct publisher_plan {
    const struct outboxes *outboxes; /* all that its sources offer rows of */
    struct checkpoint_target target; /* all NULL where no source keeps a record */
    enum on_refusal on_refusal;
    bool dry_run; /* opens no sink, and counts each event as published */
    /* Both may be NULL. choose() may leave an event out, or change its record. tend() is called
     * about once a second whatever else happens; its failure ends the run at once. */
    bool (*choose)(void *context, const struct event *event, struct record *record);
    bool (*tend)(void *context, struct error *err);
    void *context;
    bool is_retry;      /* the events are dead letters that are being sent again */
    int64_t park_limit; /* as relay.park_limit; it needs a target */
    const struct exactly_once *exactly_once; /* for the sink; may be NULL */
};

struct publish_counts {
    int64_t published, refused;
    int64_t waiting; /* not sent, because their time is still to come */
};

struct publisher *publisher_new(const struct publisher_plan *plan, struct error *err);
void publisher_free(struct publisher *publisher);
GUARD_DEFINE(publisher, publisher_free)

/* Runs until the source has ended and its events are settled. A request to stop ends it too, once
 * the events under way are settled or relay.stop_timeout has passed. After a stop or a failure the
 * publisher can only be freed, which must come before the source is closed. */
MUST_CHECK bool publisher_run(struct publisher *publisher, struct source *source,
                              struct error *err);

/* Of all runs so far. Only settled events count. */
struct publish_counts publisher_counts(const struct publisher *publisher);

/* Whether a checkpoint has found the outboxes out of date (checkpoint.h). That ends a run as if its
 * source had ended, and the publisher is of no more use. */
bool publisher_is_stale(const struct publisher *publisher);

struct offer {
    const struct outbox *outbox;
    const struct slice *row;
    struct origin origin;
    int64_t tag;               /* the source's own */
    const struct error *fault; /* where the source knows that it cannot be published; else NULL */
};

/* For a source's pull(). It tells the window of transactions, and counts each event there first. */
struct window *publisher_window(struct publisher *publisher);
bool publisher_has_room(const struct publisher *publisher);
void publisher_offer(struct publisher *publisher, const struct offer *offer);
/* A `keep_waiting` (db/db.h) for a source's statements, whose context is the publisher. */
bool publisher_keep_waiting(void *publisher);
