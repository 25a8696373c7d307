/* Decides which of the loaded outboxes a slot can serve. Each check changes nothing in the
 * database, and fails with an ERROR_OPERATOR whose hint is the fix, or with the connection's own
 * trouble. */
#pragma once

#include "outbox/check.h"

/* That the topic, the headers and the format fit the tables. It fails with ERROR_CONFIG. No I/O. */
MUST_CHECK bool admission_check_encoders(const struct outboxes *outboxes, struct error *err);

/* That wal2json can pass on the table's inserts. No I/O. */
MUST_CHECK bool admission_check_wal2json(const struct db *db, const struct table *table,
                                         struct error *err);

/* That the publication exists and passes on inserts. A missing one has SQLSTATE 42704. */
MUST_CHECK bool admission_check_publication(struct db *db, const char *name, struct error *err);

/* Returns a struct outbox_finding for each outbox whose inserts the publication does not pass on
 * whole. Its SQLSTATE is 42704 where adding the table is the cure. */
GArray *admission_find_unpublished(struct db *db, const struct outboxes *outboxes, const char *name,
                                   struct error *err);

struct admission {
    unsigned checks;         /* as for outboxes_check() */
    const char *plugin;      /* NULL while none is chosen */
    const char *publication; /* NULL leaves it unchecked */
    /* A set of the texts that have been logged, which are not logged again. It owns them. May be
     * NULL. */
    GHashTable *logged;
};

/* Runs the outboxes' own check and those above, and logs what they find. An only table that cannot
 * be served fails it. One of many is left out, so call it before the outboxes are shared. */
MUST_CHECK bool admission_run(struct db *db, struct outboxes *outboxes, struct admission admission,
                              struct error *err);
