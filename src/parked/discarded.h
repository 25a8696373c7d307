/* walpost.discarded holds the ids of rows whose dead letters were given up, so that `walpost
 * verify` does not call them missing. */
#pragma once

#include "outbox/outboxes.h"

/* `ids` is a SQL array. */
MUST_CHECK bool discarded_add(struct db *db, const struct outbox *outbox, const char *ids,
                              struct error *err);

/* A new condition: the outbox's row `o` was discarded. */
char *discarded_holds_row(const struct outbox *outbox);

/* These two run transactions of their own. */

/* Forgets the ids whose rows are gone. */
MUST_CHECK bool discarded_trim(struct db *db, const struct outbox *outbox, struct error *err);
/* Forgets the ids of tables that no longer exist. */
MUST_CHECK bool discarded_trim_dropped(struct db *db, struct error *err);
