#include "ops/lock.h"

enum {
    PATIENCE_MS = 1000
};

/* A session that only waits for the lock also keeps out all who come after it. */
#define EXCLUSIVE_LOCKS                                                                            \
    "pg_locks WHERE mode = 'AccessExclusiveLock' AND pid IS NOT NULL"                              \
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"

static const char find_holder[] = "SELECT pid, relation::regclass FROM " EXCLUSIVE_LOCKS
                                  " AND relation = to_regclass($1) ORDER BY granted DESC LIMIT 1";

PGresult *lock_list(struct db *db, struct error *err)
{
    return db_query(db, err, "SELECT DISTINCT relation FROM " EXCLUSIVE_LOCKS " AND relation > 0");
}

bool lock_find(struct db *db, const char *table, bool *locked, struct error *problem)
{
    *locked = false;
    g_autoptr(PGresult) any = lock_list(db, problem);
    if (!any)
        return false;
    if (PQntuples(any) == 0)
        return true;
    int64_t usual_ms = db->lock_timeout_ms;
    db->lock_timeout_ms = PATIENCE_MS;
    bool begun = db_begin(db, problem);
    db->lock_timeout_ms = usual_ms;
    if (!begun)
        return false;
    /* It takes a reader's lock, but no privilege. A bad name is for others to report. */
    bool waited = !db_exec(db, problem, "SELECT pg_relation_size(to_regclass($1))", table) &&
                  g_str_equal(problem->sqlstate, "55P03");
    if (!db_rollback(db))
        return FAIL(problem, ERROR_TRANSIENT, "PostgreSQL has stopped answering");
    if (!waited)
        return true;
    g_autoptr(PGresult) holder = db_query(db, problem, find_holder, table);
    if (!holder || PQntuples(holder) == 0)
        return holder != NULL;
    *locked = true;
    const char *pid = db_text(holder, 0, 0);
    error_set(problem, ERROR_TRANSIENT,
              "server process %s keeps everyone out of table %s by a lock", pid,
              db_text(holder, 0, 1));
    error_hint(problem,
               "see in pg_stat_activity what it does; let it finish, or run `SELECT "
               "pg_terminate_backend(%s)`",
               pid);
    return true;
}
