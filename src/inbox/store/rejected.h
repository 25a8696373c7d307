/* Dead letters that the inbox table cannot hold, kept byte for byte in walpost.inbox_rejected. */
#pragma once

#include "inbox/store/arrival.h"
#include "inbox/store/inbox.h"

/* Keeps the records of those in the array of struct arrival that have a refusal, in the caller's
 * transaction. One whose token another record has taken gets a derived token. */
MUST_CHECK bool rejected_keep(struct db *db, const struct inbox *inbox, GArray *arrivals,
                              struct error *err);
/* Logs a line for each topic and cause among them. */
void rejected_report(const GArray *arrivals);

/* A new SELECT with a row for each of this inbox's rejected records. Its columns are token,
 * event_id, handler, topic, type, key, attempts, dead_at, reason and event (JSON). */
char *rejected_query(const struct inbox *inbox);

/* In both, `chosen` is a query whose first column gives tokens, and the counts are added to. */

/* Deletes those records, in the caller's transaction. */
MUST_CHECK bool rejected_discard(struct db *db, const struct inbox *inbox, const char *chosen,
                                 int64_t *count, struct error *err);
/* Reads those records again with today's configuration and table, in their topics' order, and moves
 * them into the inbox. It runs transactions of its own, and shows its progress. `refused` counts
 * those that stay. */
MUST_CHECK bool rejected_retry_chosen(struct db *db, const struct inbox *inbox, const char *chosen,
                                      int64_t *stored, int64_t *refused, struct error *err);
