#include "parked/discarded.h"

#include "db/sql.h"
#include "outbox/row_store.h"

bool discarded_add(struct db *db, const struct outbox *outbox, const char *ids, struct error *err)
{
    return db_exec(db, err,
                   "INSERT INTO walpost.discarded SELECT DISTINCT $1::text, unnest($2::text[])"
                   " ON CONFLICT (outbox, event_id) DO UPDATE SET discarded_at = now()",
                   outbox->name, ids);
}

char *discarded_holds_row(const struct outbox *outbox)
{
    g_autofree char *table = sql_literal(outbox->name);
    return g_strdup_printf(
        "EXISTS (SELECT FROM walpost.discarded d WHERE d.outbox = %s AND d.event_id = %s)", table,
        outbox->rows->id);
}

bool discarded_trim(struct db *db, const struct outbox *outbox, struct error *err)
{
    g_autoptr(PGresult) any =
        db_query(db, err, "SELECT FROM walpost.discarded WHERE outbox = $1 LIMIT 1", outbox->name);
    if (!any)
        return false;
    if (PQntuples(any) == 0)
        return true;
    g_autofree char *has_id = row_store_id_is(outbox, "d.event_id");
    /* OFFSET 0 keeps other tables' ids away from the cast to this one's type. */
    g_autofree char *sql = g_strdup_printf(
        "DELETE FROM walpost.discarded WHERE outbox = $1 AND event_id IN (SELECT event_id FROM"
        " (SELECT event_id FROM walpost.discarded WHERE outbox = $1 OFFSET 0) d"
        " WHERE NOT EXISTS (SELECT FROM %s o WHERE %s))",
        outbox->name, has_id);
    if (db_begin(db, err) && db_exec(db, err, sql, outbox->name) && db_commit(db, err))
        return true;
    db_rollback(db);
    return FAIL_PREFIX(err, "could not trim walpost.discarded");
}

bool discarded_trim_dropped(struct db *db, struct error *err)
{
    if (db_begin(db, err) &&
        db_exec(db, err,
                "DELETE FROM walpost.discarded d WHERE NOT EXISTS (SELECT FROM pg_tables"
                " WHERE format('%I.%I', schemaname, tablename) = d.outbox)") &&
        db_commit(db, err))
        return true;
    db_rollback(db);
    return FAIL_PREFIX(err, "could not trim walpost.discarded");
}
