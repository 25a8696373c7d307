/* Settles a batch in one transaction: the source's record, the rows' status and the dead letters.
 */
#pragma once

#include "publish/source.h"

struct checkpoint_target {
    struct db *db;
    const char *slot; /* whose dead letters they are */
    /* Set by the relay alone, which can read its tables anew and then apply deferred marks. It runs
     * in each checkpoint, and sets `*is_stale` where the outboxes no longer describe the tables. */
    bool (*check)(void *context, struct db *db, bool *is_stale, struct error *err);
    void *context;
};

/* Once `*is_stale`, no row is touched and the marks are deferred (marks.h). With a check(), a mark
 * that fails sets it too.
 *
 * Rows that an application has locked fail it with SQLSTATE 55P03, and so do commits that other
 * sessions cannot see yet. It is rolled back then, and can be tried again. */
MUST_CHECK bool checkpoint_write(const struct checkpoint_target *target, struct source *source,
                                 const struct checkpoint *batch, bool *is_stale, struct error *err);

/* Whether it failed only because of what another transaction was doing at that moment. */
bool checkpoint_was_blocked(const struct error *err);
