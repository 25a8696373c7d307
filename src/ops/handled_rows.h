/* Where the relay runs the handlers itself, an event is both an outbox row and an inbox row. These
 * calls keep the two together when a person steps in. `condition` is on inbox_events(). `outboxes`
 * may be NULL, and plays no part with another sink. */
#pragma once

#include "inbox/store/inbox.h"
#include "outbox/outboxes.h"

/* Gives those events the type, key and payload that their outbox rows have now. Call it outside a
 * transaction. */
MUST_CHECK bool handled_rows_correct(struct db *db, const struct inbox *inbox,
                                     const struct outboxes *outboxes, const char *condition,
                                     struct error *err);

/* inbox_discard(), after which the outbox row of an event that no handler has left to do is not
 * pending any more. It runs in the caller's transaction. */
MUST_CHECK bool handled_rows_discard(struct db *db, const struct inbox *inbox,
                                     const struct outboxes *outboxes, const char *condition,
                                     int64_t *count, struct error *err);
