/* `walpost suggest`: works out the [outbox] section for a table from its catalogue and its rows. It
 * changes nothing. */
#pragma once

#include "outbox/outbox.h"

/* Appends the section to `section`, and what it would do to `preview`. With a NULL `table` it takes
 * outbox.table, or the only table whose name has "outbox" in it. Where the section turns out not to
 * work, it fails, but `section` is whole. */
MUST_CHECK bool suggest_run(const struct config *config, const char *table, GString *section,
                            GString *preview, struct error *err);

/* For `init`, before it lists a backfill. Where the configuration ignores a column that says which
 * rows were sent, this points to `walpost suggest`: with an ERROR_CONFIG if such rows would be
 * published again and relay.backfill is not written out, and otherwise with a warning. */
MUST_CHECK bool suggest_check_backfill(struct db *db, const struct outbox *outbox,
                                       struct error *err);
