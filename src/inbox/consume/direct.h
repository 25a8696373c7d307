/* Runs quick SQL handlers in the transaction that stores their events, so that a row is written
 * once. It only ever saves work: what it leaves out or fails at is the processor's. See README.md
 * in src/inbox. One thread at a time. */
#pragma once

#include "inbox/store/store.h"

struct direct;

/* NULL where no handler can run this way. It remembers which ones were slow, so keep it across
 * sessions. */
struct direct *direct_new(const struct config *config);
void direct_free(struct direct *direct);
GUARD_DEFINE(direct, direct_free)

/* Stores the batch on `db`, in a transaction that it begins and leaves open. */
typedef bool store_fn(void *context, struct db *db, struct error *err);

/* Stores the batch by `store`, runs its handlers and commits, on a connection of its own. Where it
 * does not set `is_stored`, the caller stores the batch as usual. It fails only with `db`. */
MUST_CHECK bool direct_store(struct direct *direct, struct db *db, GArray *arrivals,
                             store_fn *store, void *context, bool *is_stored, struct error *err);

/* How many events have died in its transactions. */
int64_t direct_died(const struct direct *direct);

/* Whether the last batch had to be left to the processor only because that has yet to handle
 * earlier events of its keys. */
bool direct_is_waiting(const struct direct *direct);

/* Gives up the connection if it has not been used for a while. */
void direct_rest(struct direct *direct);
