/* walpost.waiting lists the outbox rows that the relay has passed before their due time. Every call
 * runs in the caller's transaction, if there is one. */
#pragma once

#include "db/row_count.h"
#include "outbox/outbox.h"
#include "replication/charset.h"

struct waiting_row {
    const struct outbox *outbox;
    struct slice id;
    int64_t due_us; /* since 1970 */
};

/* Records the rows. One that is listed already gets the new time. */
MUST_CHECK bool waiting_add(struct db *db, const char *slot, const struct waiting_row *rows,
                            size_t count, struct error *err);

/* A new SQL condition on a row under the alias `o`: it is not due yet, or the timer has yet to send
 * it. Without outbox.due_column it is "false". */
char *waiting_condition(const struct outbox *outbox);

MUST_CHECK bool waiting_exists(struct db *db, const char *slot, bool *exists, struct error *err);
/* Call it after row_count_begin(). */
MUST_CHECK bool waiting_count(struct db *db, const char *slot, struct row_count *count,
                              struct error *err);

/* One row for each of `outboxes`, an array of names, that has due rows: its name. There is none
 * during a backfill, which may hold the same rows. */
PGresult *waiting_find_due(struct db *db, const char *slot, const char *outboxes,
                           struct error *err);

/* Reads the first few megabytes of due rows, earliest first: the outbox's columns, then the entry's
 * number. Entries whose rows were deleted, or are no longer pending, are removed instead. `charset`
 * is that of a connection which gets text unconverted, and otherwise NULL. */
PGresult *waiting_read_due(struct db *db, const struct charset *charset, const char *slot,
                           const struct outbox *outbox, struct error *err);

/* `numbers` is an array of entries' numbers. */
MUST_CHECK bool waiting_remove(struct db *db, const char *numbers, struct error *err);
