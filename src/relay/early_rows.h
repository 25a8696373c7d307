/* The rows that a table already holds when it joins a slot. The stream may show all of them, some
 * or none, and each is to be published once. So their ids are kept in walpost.early_row until the
 * stream has passed the moment of joining, and one of two things happens:
 *
 * - Where the stream is expected to show them, as for a table that was just created, it goes first,
 *   which keeps the commit order across tables. The rows that it has not shown are published then.
 * - Where it is known to have missed some, they all go first, which keeps each key's order. The
 * stream then leaves out those that it shows. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/source.h"

/* Notes the table's `rows`, in the caller's transaction, and with `go_first` adds them to the
 * backlog.
 */
MUST_CHECK bool early_rows_note(struct db *db, const char *slot, const struct outboxes *outboxes,
                                const struct outbox *outbox, enum backfill rows, bool go_first,
                                struct error *err);

/* Forgets those of all tables but the ones in the array `tables`. */
MUST_CHECK bool early_rows_keep_only(struct db *db, const char *slot, const char *tables,
                                     struct error *err);

/* What a session needs to know of them. It starts as {0}, and changes only between two runs of the
 * publisher. */
struct early_rows {
    lsn_t next_lsn, last_lsn; /* the first and the last moment of joining; 0 where there is none */
    bool awaits_stream;       /* some are expected on the stream */
    GHashTable *joined;       /* from a table's OID to the LSN of its joining, or NULL */
    GHashTable *published;    /* those that went first, or NULL */
};

/* Finishes the tables whose moment of joining is not after `done_lsn`, which may add to the
 * backlog, and reads the others. It runs in the caller's transaction. */
MUST_CHECK bool early_rows_update(struct early_rows *self, struct db *db, const char *slot,
                                  const struct outboxes *outboxes, lsn_t done_lsn,
                                  struct error *err);
void early_rows_clear(struct early_rows *self);

/* Whether the stream is to leave the event out. */
bool early_rows_went_first(const struct early_rows *self, const struct event *event);

/* Whether the table's rows of that commit are among them, if they were still pending. */
bool early_rows_cover(const struct early_rows *self, const struct outbox *outbox, lsn_t commit_lsn);

/* Crosses off those that the stream has shown, in the batch's transaction. */
MUST_CHECK bool early_rows_cross_off(const struct early_rows *self, struct db *db, const char *slot,
                                     const struct checkpoint *batch, struct error *err);
