/* The publication that pgoutput reads. Several relays may share one that walpost made. */
#pragma once

#include "outbox/outboxes.h"

/* A script that makes the publication, or adds `table`, if any, to one that walpost made. With a
 * NULL `name` it is the default for the database in which the script runs. The caller frees it. */
char *publication_script(const char *name, const char *table);

/* Makes the publication if it is missing, runs that script for each outbox that it lacks, and
 * counts those. `has_slot` says that a relay may be reading it already. */
MUST_CHECK bool publication_ensure(struct db *db, const char *name, const struct outboxes *outboxes,
                                   bool has_slot, int *added, struct error *err);

/* Drops it if walpost made it and no relay's record names it, and says whether it did. */
MUST_CHECK bool publication_drop(struct db *db, const char *name, bool *dropped, struct error *err);
