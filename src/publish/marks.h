/* Marks the rows of a checkpoint's events, or notes in walpost.unmarked that this is still to do. A
 * mark can fail for as long as a person takes to mend its cause, and without that note each new
 * attempt would publish the events again. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/source.h"

/* The ids of a batch's events in one outbox. Each is an array as sql_array_add() makes it. */
struct marks {
    const struct outbox *outbox;
    GString *sent, *failed;
};

/* Returns an array of struct marks, with only the outboxes that have any. */
GPtrArray *marks_gather(const struct checkpoint *batch);

/* Both run in the caller's transaction. */
MUST_CHECK bool marks_apply(struct db *db, const GPtrArray *marks, struct error *err);
MUST_CHECK bool marks_defer(struct db *db, const char *slot, const GPtrArray *marks,
                            struct error *err);

/* Applies the marks that were deferred for these outboxes, in transactions of its own. It leaves
 * those whose ids were made under another outbox.id_column. */
MUST_CHECK bool marks_apply_deferred(struct db *db, const char *slot,
                                     const struct outboxes *outboxes, struct error *err);

/* Deletes those that it leaves, and adds their tables' OIDs to `tables`. Such rows are still
 * pending, and have not been published under the ids that they have now. */
MUST_CHECK bool marks_take_outdated(struct db *db, const char *slot,
                                    const struct outboxes *outboxes, GHashTable *tables,
                                    struct error *err);

/* Forgets the deferred marks of a table that the relay no longer serves. */
MUST_CHECK bool marks_forget(struct db *db, const char *slot, Oid table, struct error *err);
