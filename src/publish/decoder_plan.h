/* Describes a relay's outboxes to a decoder. */
#pragma once

#include "outbox/outboxes.h"
#include "replication/decoder.h"

/* Fills the tables and patterns of a zeroed `plan`, in the order of the outboxes. It borrows from
 * them and from `patterns`, which is NULL for a single table. With `columns_may_be_new`, a row
 * needs no key or type column. decoder_plan_clear() empties it also after a failure. */
MUST_CHECK bool decoder_plan_fill(struct decoder_plan *plan, struct db *db,
                                  const struct outboxes *outboxes, const GPtrArray *patterns,
                                  bool columns_may_be_new, struct error *err);
void decoder_plan_clear(struct decoder_plan *plan);

/* Whether outbox.table stands for a table of that name. */
bool decoder_plan_matches(const GPtrArray *patterns, const struct logged_table *logged);
