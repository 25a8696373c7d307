/* Retention for an append-only table. */
#pragma once

#include "cleanup/sweep.h"
#include "outbox/outbox.h"

/* Drops the partitions whose rows are all published and older than the SQL expression `before`,
 * and makes those of the coming days. Then it runs `sweep` over each partition that will not be
 * dropped in time: a long one, or an old one that something holds back. Both add to its counts. */
MUST_CHECK bool partitions_clean(struct db *db, const struct outbox *outbox, const char *before,
                                 struct sweep *sweep, struct error *err);
