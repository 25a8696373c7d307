/* Publishes the relay's dead letters again. */
#pragma once

#include "config/config.h"

struct parked_outcome {
    int64_t published; /* no longer parked, and their rows marked */
    int64_t refused;   /* still parked, with the new reason, which is logged */
};

/* `ids` are event ids, NULL-terminated; NULL is all of this relay's. An id that is not parked is
 * left out. An event is taken from the outbox as its row is now, so a row can be corrected first;
 * where the row is gone, from the parked copy. It works beside a running relay. */
MUST_CHECK bool parked_retry(const struct config *config, char *const *ids,
                             struct parked_outcome *outcome, struct error *err);
