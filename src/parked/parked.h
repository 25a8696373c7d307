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

/* In these, `numbers` is a SQL array of dead letters' numbers. */

/* Gives each letter the row of its event as its copy. The events are all of one outbox. */
MUST_CHECK bool parked_replace(struct db *db, const GString *numbers,
                               const struct parked_event *events, size_t count, struct error *err);
/* Adds to `count`. */
MUST_CHECK bool parked_delete(struct db *db, const char *numbers, int64_t *count,
                              struct error *err);

/* A new query with a row for each of the slot's dead letters: number, event_id, outbox, topic,
 * type, key, parked_at, reason, bytes, and the event as JSON. */
char *parked_query(const char *slot);

MUST_CHECK bool parked_count(struct db *db, const char *slot, int64_t *count, struct error *err);

/* The next three are about the letters' own rows in the outbox. A table can give a parked event's
 * id to a new row, as after TRUNCATE ... RESTART IDENTITY, and such a row is not the letter's. Each
 * returns new SQL, to be run inside db_begin(). */

/* A condition: the outbox's row `o` is parked. */
char *parked_holds_row(const char *slot, const struct outbox *outbox);

/* A query for the ids of the rows of the letters whose numbers are in $1. */
char *parked_row_ids_query(const struct outbox *outbox);

/* A query for the events of the letters whose numbers are in $1, as publish/source_table.h wants
 * them. Each is its row as it is now, else the parked copy. The tag is the letter's number, which
 * is negated for a copy. */
char *parked_events_query(const struct outbox *outbox);
