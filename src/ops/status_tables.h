/* Counts a relay's events table by table, for status.c. */
#pragma once

#include "ops/status.h"
#include "outbox/outboxes.h"

/* Sets status->pending, why_uncounted and hidden. Unless `tables` is NULL, it appends a struct
 * table_status for each outbox, and for each table that is left out or has only dead letters left.
 */
MUST_CHECK bool status_count_tables(struct db *db, const struct outboxes *outboxes,
                                    struct relay_status *status, GArray *tables, struct error *err);
