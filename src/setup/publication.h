/* The publication that pgoutput reads. Several relays may share one that walpost made. */
#pragma once

#include "db/table.h"

/* A script that makes the publication, or adds `table` to one that walpost made. With a NULL `name`
 * it is the default for the database in which the script runs. The caller frees it. */
char *publication_script(const char *name, const char *table);

/* Runs that script if the publication does not serve the table, and says whether it did. */
MUST_CHECK bool publication_ensure(struct db *db, const char *name, const struct table *table,
                                   bool *changed, struct error *err);

/* Drops it if walpost made it and no relay's record names it, and says whether it did. */
MUST_CHECK bool publication_drop(struct db *db, const char *name, bool *dropped, struct error *err);
