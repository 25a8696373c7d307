/* Publishes waiting rows that have fallen due, through a publisher of its own. It is opened when
 * the first such row turns up. One thread at a time. */
#pragma once

#include "relay/session.h"

struct due_rows;

/* `tend` is as publisher_plan.tend. */
struct due_rows *due_rows_open(const struct session *session,
                               bool (*tend)(void *context, struct error *err), void *context,
                               struct error *err);
void due_rows_close(struct due_rows *self);

/* Publishes the outbox's first few megabytes of due rows, and removes their entries. `db` is for
 * reading them. After a failure or a stop it can only be closed. */
MUST_CHECK bool due_rows_publish(struct due_rows *self, struct db *db, const struct outbox *outbox,
                                 struct error *err);

/* Whether it failed because the session's outboxes no longer describe the tables. */
bool due_rows_are_stale(const struct due_rows *self);
