/* Settles a batch in one transaction: the source's record, the rows' status and the dead letters.
 */
#pragma once

#include "publish/source.h"

struct checkpoint_target {
    struct db *db;
    const struct outbox *outbox;
    const char *slot; /* whose dead letters they are */
};

/* Rows that an application has locked fail it with SQLSTATE 55P03, and so do commits that other
 * sessions cannot see yet. It is rolled back then, and can be tried again. */
MUST_CHECK bool checkpoint_write(const struct checkpoint_target *target, struct source *source,
                                 const struct checkpoint *batch, struct error *err);
