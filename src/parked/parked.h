/* walpost.parked holds the relay's dead letters, each with a copy of its whole row. Every call runs
 * in the caller's transaction, if there is one. */
#pragma once

#include "outbox/outbox.h"

/* An event that cannot be published. Everything in it is borrowed. */
struct parked_event {
    const struct outbox *outbox;
    const struct slice *row; /* a value for each of the outbox's columns */
    const char *id;          /* as the row store takes it; NULL where the row has none */
    const char *topic;       /* this and the next two may be NULL */
    const char *type, *key;
    const char *reason;
    lsn_t commit_lsn; /* 0 for a row that was read from the table */
};

/* Parks the events, in one statement for each run of events of one outbox. An event that is parked
 * already only gets the new reason. Another event with the same id becomes a dead letter of its
 * own. Bytes that are not UTF-8 are stored as \xNN. */
MUST_CHECK bool parked_add(struct db *db, const char *slot, const struct parked_event *events,
                           size_t count, struct error *err);

MUST_CHECK bool parked_count(struct db *db, const char *slot, int64_t *count, struct error *err);

/* Deletes all of the slot's dead letters. */
MUST_CHECK bool parked_drop(struct db *db, const char *slot, struct error *err);

/* A new SQL condition: whether the row of `table` whose id is the text expression `id` is parked.
 */
char *parked_has_row(const char *slot, const char *table, const char *id);
