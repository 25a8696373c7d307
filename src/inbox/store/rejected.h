/* Dead letters that the inbox table cannot hold, kept byte for byte in walpost.inbox_rejected. */
#pragma once

#include "inbox/store/arrival.h"
#include "inbox/store/inbox.h"

/* Keeps the records of those in the array of struct arrival that have a refusal, in the caller's
 * transaction. */
MUST_CHECK bool rejected_keep(struct db *db, const struct inbox *inbox, const GArray *arrivals,
                              struct error *err);
/* Logs each of them. */
void rejected_report(const GArray *arrivals);

/* Reads the record of that token again, with today's configuration and table. `stored` says whether
 * it has now moved into the inbox. */
MUST_CHECK bool rejected_retry(struct db *db, const struct inbox *inbox, const char *token,
                               bool *stored, struct error *err);
