/* Tells a repeat from another event under a known id, such as one written after the outbox's ids
 * were restarted. Dropping that as a repeat would lose it. */
#pragma once

#include "inbox/store/store.h"

/* Runs in the transaction that has just inserted the batch. Each arrival whose token belongs to a
 * row with other content gets a derived token. Unless the inbox has that one too, the arrival is
 * refused, or where it may be stored as it is, `must_insert_again` is set. */
MUST_CHECK bool reused_ids_find(struct db *db, const struct inbox *inbox,
                                const struct store_batch *batch, bool *must_insert_again,
                                struct error *err);
