/* The one path that every event takes, whether it is streamed, backfilled, replayed or retried:
 *
 *     source -> encoder -> sink -> ledger
 *
 * It owns the acknowledgement window between them. All calls come from one thread. */
#pragma once

#include "pipeline/ledger.h"

enum on_refusal {
    REFUSAL_PARKS,
    REFUSAL_STOPS, /* settles what came before the event, then fails with ERROR_OPERATOR */
    REFUSAL_IS_LOGGED,
};

struct pipeline_plan {
    const struct outbox *outbox;
    struct ledger ledger; /* all NULL where no source keeps a record */
    enum on_refusal on_refusal;
    bool dry_run; /* opens no sink, and counts each event as published */
    /* Both may be NULL. choose() may leave an event out, or change its record. tend() is called
     * about twice a second whatever else happens; its failure ends the run at once. */
    bool (*choose)(void *context, const struct event *event, struct record *record);
    bool (*tend)(void *context, struct error *err);
    void *context;
};

struct tally {
    int64_t published, refused;
};

struct pipeline *pipeline_new(const struct pipeline_plan *plan, struct error *err);
void pipeline_free(struct pipeline *pipeline);
GUARD_DEFINE(pipeline, pipeline_free)

/* Runs until the source has ended and its events are settled. A request to stop ends it too, once
 * the events under way are settled or relay.stop_timeout has passed. After a stop or a failure the
 * pipeline can only be freed, which must come before the source is closed. */
MUST_CHECK bool pipeline_run(struct pipeline *pipeline, struct source *source, struct error *err);

/* Of all runs so far. Only settled events count. */
struct tally pipeline_tally(const struct pipeline *pipeline);

/* For a source's pull(). It tells the window of transactions, and counts each event there first. */
struct window *pipeline_window(struct pipeline *pipeline);
bool pipeline_has_room(const struct pipeline *pipeline);
void pipeline_offer(struct pipeline *pipeline, const struct slice *row, struct origin origin,
                    int64_t tag);
/* A `keep_waiting` (db/db.h) for a source's statements, whose context is the pipeline. */
bool pipeline_keep_waiting(void *pipeline);
