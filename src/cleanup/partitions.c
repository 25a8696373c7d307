#include "cleanup/partitions.h"

#include "db/sql.h"

enum {
    ATTEMPTS = 3
};

/* The statement is sent together with its commit, so that a process which freezes or loses its
 * network cannot leave the table locked. It has no time limit, as it reads what it drops. */
static bool rotate(struct db *db, const struct outbox *outbox, const char *before,
                   struct sweep *sweep, struct error *err)
{
    g_autofree char *name = sql_literal(outbox->name);
    g_autofree char *sql =
        g_strdup_printf("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '5s';"
                        "SELECT walpost.append_rotate(%s, %s)",
                        name, before);
    int64_t usual_timeout_ms = db->timeout_ms;
    db->timeout_ms = 0;
    g_autoptr(PGresult) dropped = NULL;
    for (int attempt = 1; !dropped && attempt <= ATTEMPTS; attempt++) {
        dropped = db_query(db, err, sql);
        /* That error says that a row arrived between the look at its partition and the lock. */
        if (!dropped && strcmp(err->sqlstate, "40001") != 0)
            break;
    }
    db->timeout_ms = usual_timeout_ms;
    if (!dropped)
        return false;
    sweep->yielded = !db_text(dropped, 0, 0);
    sweep->deleted += db_number(dropped, 0, 0);
    return true;
}

bool partitions_clean(struct db *db, const struct outbox *outbox, const char *before,
                      struct sweep *sweep, struct error *err)
{
    if (!rotate(db, outbox, before, sweep, err))
        return false;
    g_autofree char *sql = g_strdup_printf(
        "SELECT partition::oid, 'o.id >= ' || walpost.append_bound(lower(ms))"
        " || coalesce(' AND o.id < ' || nullif(walpost.append_bound(upper(ms)), 'MAXVALUE'), '')"
        " FROM walpost.append_partitions($1) WHERE pg_relation_size(partition) > 0"
        " AND (upper(ms) - lower(ms) > 86400000 OR to_timestamp(upper(ms) / 1000) < %s)",
        before);
    g_autoptr(PGresult) left = db_query(db, err, sql, outbox->name);
    const char *is_removable = sweep->condition;
    bool ok = left != NULL;
    for (int row = 0; ok && row < PQntuples(left); row++) {
        g_autofree char *condition =
            g_strdup_printf("%s AND %s", db_text(left, row, 1), is_removable);
        sweep->partition = (Oid)db_number(left, row, 0);
        sweep->condition = condition;
        ok = sweep_run(db, sweep, err);
        sweep->condition = is_removable;
    }
    return ok;
}
