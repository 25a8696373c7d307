#include "cleanup/partitions.h"

#include "base/text.h"

enum {
    ATTEMPTS = 3
};

static bool rotate(struct db *db, const struct outbox *outbox, const char *before,
                   struct sweep *sweep, struct error *err)
{
    g_autofree char *sql = g_strdup_printf("SELECT walpost.append_rotate($1, %s)", before);
    if (!db_begin(db, err))
        return false;
    g_autoptr(PGresult) dropped = db_query(db, err, sql, outbox->name);
    if (!dropped)
        return false;
    int64_t count = db_number(dropped, 0, 0);
    if ((count > 0 && !db_exec(db, err, sweep->after_delete)) || !db_commit(db, err))
        return false;
    sweep->yielded = !db_text(dropped, 0, 0);
    sweep->deleted += count;
    return true;
}

/* A row may arrive in a partition between the look at it and the lock. */
static bool rotate_patiently(struct db *db, const struct outbox *outbox, const char *before,
                             struct sweep *sweep, struct error *err)
{
    int64_t usual_timeout_ms = db->timeout_ms;
    db->timeout_ms = 0; /* it reads the partitions that it drops */
    bool ok = false;
    for (int attempt = 1; !ok && attempt <= ATTEMPTS; attempt++) {
        ok = rotate(db, outbox, before, sweep, err);
        if (!ok && (!db_rollback(db) || strcmp(err->sqlstate, "40001") != 0))
            break;
    }
    db->timeout_ms = usual_timeout_ms;
    return ok;
}

bool partitions_clean(struct db *db, const struct outbox *outbox, const char *before,
                      struct sweep *sweep, struct error *err)
{
    if (!rotate_patiently(db, outbox, before, sweep, err))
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
