/* The files of migrations/, built into the binary.
 *
 * A file is named V<version>__<part>[_more].sql, can be run twice, and ends by recording itself in
 * walpost.migration. The parts "outbox" and "inbox" are written for public.outbox and public.inbox
 * and are applied once for each table, with its name put in their place. */
#pragma once

#include "db/db.h"

struct migration {
    int version;
    const char *part;
    const char *sql;
};
/* In order; ends with {0}. */
extern const struct migration migration_files[];

int migration_latest_version(void);
/* Fails with ERROR_FAILED where a newer walpost has migrated the database. */
MUST_CHECK bool migration_check_not_newer(struct db *db, struct error *err);

/* In each of these, `table` is from table_qualify(), or "" for a part that has no table. */

/* Appends all of the part's SQL. */
void migration_append(GString *out, const char *part, const char *table);
/* Applies what the database lacks, and says whether that was anything. */
MUST_CHECK bool migration_apply(struct db *db, const char *part, const char *table, bool *changed,
                                struct error *err);
/* Says of many tables at once whether migration_apply() has anything to do for each. */
MUST_CHECK bool migration_find_outdated(struct db *db, const char *part, const char *const *tables,
                                        size_t count, bool *is_outdated, struct error *err);
/* Fails with an ERROR_OPERATOR that names `walpost init` where the database lacks anything of that
 * part or of the part "core". */
MUST_CHECK bool migration_check(struct db *db, const char *part, const char *table,
                                struct error *err);
