/* Publishes the relay's dead letters again, or gives them up. */
#pragma once

#include "db/db.h"

struct parked_outcome {
    int64_t published; /* no longer parked, and their rows marked */
    int64_t refused;   /* still parked, with the new reason, which is logged */
};

/* `ids` are event ids, NULL-terminated; NULL is all of this relay's. An id that is not parked is
 * left out. An event is taken from the outbox as its row is now, so a row can be corrected first;
 * where the row is gone, from the parked copy. It works beside a running relay. */
MUST_CHECK bool parked_retry(const struct config *config, char *const *ids,
                             struct parked_outcome *outcome, struct error *err);

/* Deletes the letters that meet `condition`, which is SQL, and adds to `count`. Unless their rows
 * have status_failed, these are settled like published ones: left pending, they would count as
 * missed, and a recovery would publish them. It runs in the caller's transaction. */
MUST_CHECK bool parked_discard(struct db *db, const struct config *config, const char *condition,
                               int64_t *count, struct error *err);
