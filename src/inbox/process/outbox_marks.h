/* Marks the outbox rows of events that a relay stored with sink = handlers. Tables come, go and
 * change while it runs, so it loads them again when it has to. Any thread may call
 * outbox_marks_apply(). */
#pragma once

#include "db/db.h"

struct outbox_marks;

struct outbox_marks *outbox_marks_open(struct db *db, const struct config *config,
                                       struct error *err);
void outbox_marks_close(struct outbox_marks *marks);

/* Each row of `events` starts with a source, an id and a state: sent, failed, discarded, skipped,
 * or NULL for none. Events of other sources are passed over. It runs in the caller's transaction.
 */
MUST_CHECK bool outbox_marks_apply(struct outbox_marks *marks, struct db *db,
                                   const PGresult *events, struct error *err);
