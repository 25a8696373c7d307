/* Publishes the relay's dead letters again, or gives them up. In both calls `chosen` is a query for
 * the letters, with the columns number, outbox and bytes of parked_query(). */
#pragma once

#include "outbox/outboxes.h"

struct parked_outcome {
    int64_t published; /* no longer parked, and their rows marked */
    int64_t refused;   /* still parked, for a reason that is logged */
};

/* An event is taken from the outbox as its row is now, so a row can be corrected first; where the
 * row is gone, from the parked copy. It works beside a running relay, and adds to `outcome`. */
MUST_CHECK bool parked_retry(const struct config *config, const char *chosen,
                             struct parked_outcome *outcome, struct error *err);

/* Deletes the letters and adds to `count`. Unless their rows have status_failed, these are marked
 * like published ones: left pending, they would count as missed, and a recovery would publish them.
 * It runs in the caller's transaction. `outboxes` may be NULL where the table is gone. */
MUST_CHECK bool parked_discard(struct db *db, const struct outboxes *outboxes, const char *chosen,
                               int64_t *count, struct error *err);
