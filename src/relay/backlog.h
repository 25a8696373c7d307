/* walpost.backlog lists rows that the stream will not show, in chunks, oldest first within each
 * table. The relay publishes them before it reads the stream. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/source_table.h"

/* A new SQL condition on a row under the alias `o`: it is one of `rows`, and is neither parked nor
 * waiting for its due time. */
char *backlog_condition(const struct outbox *outbox, const char *slot, enum backfill rows);

/* A new statement that lists the rows which meet `condition`, and gives their number.
 * `is_one_of_many` makes the chunks name their table. */
char *backlog_list_sql(const struct outbox *outbox, const char *slot, const char *condition,
                       bool is_one_of_many);

/* Runs that statement in the caller's transaction, and adds to `*count`. */
MUST_CHECK bool backlog_list(struct db *db, const char *slot, const struct outboxes *outboxes,
                             const struct outbox *outbox, const char *condition, int64_t *count,
                             struct error *err);

MUST_CHECK bool backlog_count(struct db *db, const char *slot, int64_t *count, struct error *err);

/* Gives the chunks of a slot's only table that table's OID, as the slot is about to serve more. */
MUST_CHECK bool backlog_name_table(struct db *db, const char *slot, Oid table, struct error *err);

/* Deletes the chunks of all tables but those in the array `tables`. Returns (OID, rows) for each
 * table that had any. */
PGresult *backlog_keep_only(struct db *db, const char *slot, const char *tables, struct error *err);

/* Plans a source for the backlog, and sets `*count`. Unless that is 0, the caller must free the
 * plan's `chunks`, and give it a `record` that calls backlog_advance(). */
MUST_CHECK bool backlog_plan(struct db *db, const char *slot, const struct outboxes *outboxes,
                             struct table_plan *plan, int64_t *count, struct error *err);
MUST_CHECK bool backlog_advance(struct db *db, const char *slot, int64_t epoch,
                                struct position position, struct error *err);
