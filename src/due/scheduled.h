/* walpost.scheduled holds the events of walpost.schedule until their time. */
#pragma once

#include "db/row_count.h"

/* The first call of walpost.schedule for an outbox notifies this channel. */
#define SCHEDULED_CHANNEL "walpost_scheduled"

/* Whether anything was ever scheduled for the outboxes of that slot. If so, it makes sure that a
 * walpost without a timer is fenced. */
MUST_CHECK bool scheduled_is_used(struct db *db, const char *slot, bool *is_used,
                                  struct error *err);

/* Moves a batch of due events into `outboxes`, an array of names, and says whether more may be due.
 * An event that its outbox refuses is logged, and stays with its error for a later try. Call it
 * outside a transaction. */
MUST_CHECK bool scheduled_deliver(struct db *db, const char *outboxes, bool *more,
                                  struct error *err);

/* A new query for the slot's events: id, outbox, name, handler (NULL), topic, type, key, reason
 * (NULL unless the outbox has refused it), deliver_at, created_at, and the table's due_at, number,
 * payload and headers. */
char *scheduled_listing(const char *slot);

/* Both add to `count`, and run in the caller's transaction. `condition` is SQL on the listing. */
MUST_CHECK bool scheduled_cancel(struct db *db, const char *slot, const char *condition,
                                 int64_t *count, struct error *err);
MUST_CHECK bool scheduled_make_due(struct db *db, const char *slot, const char *condition,
                                   int64_t *count, struct error *err);

struct scheduled_status {
    struct row_count events;
    int64_t overdue; /* more than a minute late, or refused; counted up to ROW_COUNT_EXACT_MAX */
};
/* Call it after row_count_begin(). */
MUST_CHECK bool scheduled_status(struct db *db, const char *slot, struct scheduled_status *status,
                                 struct error *err);
