/* Counts rows quickly on a table of any size. */
#pragma once

#include "db/db.h"

/* Up to this many rows are counted; beyond it the planner's estimate stands in. */
#define TALLY_EXACT_MAX 100000

struct tally {
    bool known; /* false where no index serves the condition */
    bool exact;
    int64_t count;
};

/* Starts the transaction that tally_rows() needs. End it with db_commit(). */
MUST_CHECK bool tally_begin(struct db *db, struct error *err);
MUST_CHECK bool tally_rows(struct db *db, const char *table, const char *condition,
                           struct tally *tally, struct error *err);
