/* walpost.feature, which lists the features that an older walpost would mishandle. SQL that such a
 * binary calls refuses it with walpost.fence(scope). */
#pragma once

#include "db/db.h"

struct feature {
    const char *name; /* as the user knows it, such as "fan_out" */
    int version;      /* of the migration that brought it */
};

/* Records whether `scope`, a slot or a table's quoted name, uses the feature. It writes, and so
 * needs a grant, only where that changes something. */
MUST_CHECK bool feature_set(struct db *db, const char *scope, struct feature feature, bool is_used,
                            struct error *err);
