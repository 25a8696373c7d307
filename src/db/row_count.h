/* Counts rows quickly on a table of any size. */
#pragma once

#include "db/db.h"

/* Up to this many rows are counted; beyond it the planner's estimate stands in. */
#define ROW_COUNT_EXACT_MAX 100000

struct row_count {
    bool known; /* false where no index serves the condition */
    bool exact;
    int64_t count;
};

/* Starts the transaction that row_count_read() needs. End it with db_commit(). */
MUST_CHECK bool row_count_begin(struct db *db, struct error *err);
/* The same for a transaction that has begun. */
MUST_CHECK bool row_count_prepare(struct db *db, struct error *err);
/* `table` is a FROM item, so it may have an alias or be a subquery. */
MUST_CHECK bool row_count_read(struct db *db, const char *table, const char *condition,
                               struct row_count *rows, struct error *err);
