/* Finds the session whose lock keeps everyone out of a table, such as a migration's. */
#pragma once

#include "db/db.h"

/* Waits a second at most. Where the table stays locked, sets `locked` and puts the holder and the
 * fix into `problem`. `table` has its schema; it need not exist. */
MUST_CHECK bool lock_find(struct db *db, const char *table, bool *locked, struct error *problem);

/* A row with the OID of each relation that is locked in that way now. It waits for none. */
PGresult *lock_list(struct db *db, struct error *err);
