/* Deletes a table's rows that meet a condition, a few pages in each transaction. It reads the table
 * once from end to end, so it needs no index. Rows that someone has locked are left. */
#pragma once

#include "db/table.h"

struct sweep {
    int64_t deleted;
    bool yielded; /* another process is sweeping the table, so this one left the rest to it */
};

/* `result` starts as {0}, and counts also where the sweep fails or a stop ends it early. */
MUST_CHECK bool sweep_table(struct db *db, const struct table *table, const char *condition,
                            struct sweep *result, struct error *err);
