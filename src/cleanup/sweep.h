/* Deletes a table's rows that meet a condition, a few pages in each transaction. It reads the table
 * once from end to end, so it needs no index. Rows that someone has locked are left, and so are
 * those that a foreign key or a trigger holds on to. */
#pragma once

#include "db/table.h"

struct sweep {
    const struct table *table;
    const char *condition;    /* on the row `o` */
    const char *after_delete; /* a statement for each transaction that deleted rows, or NULL */
    Oid partition;            /* the only one whose rows can meet the condition, or 0 */
    /* The result, also where the sweep fails or a stop ends it early. */
    int64_t deleted;
    int64_t kept;    /* rows that meet the condition but could not be deleted */
    char cause[320]; /* why the last of those could not */
    bool yielded;    /* another process is sweeping the table, so this one left the rest to it */
};

MUST_CHECK bool sweep_run(struct db *db, struct sweep *sweep, struct error *err);
