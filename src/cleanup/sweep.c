#include "cleanup/sweep.h"

#include "base/progress.h"
#include "base/stop.h"
#include "base/text.h"

enum {
    BATCH_PAGES = 64
};

/* Of a partitioned table, those of its largest partition: a batch visits the same pages of each. */
static const char count_pages[] =
    "SELECT max(pg_relation_size(relid)) / current_setting('block_size')::int"
    " FROM (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1)) AS tree (relid)";

/* The rows on the pages from `first` up to `end`. Before version 14 PostgreSQL cannot scan such a
 * range, so it gets every place on them that a row may have. */
static char *on_pages(const struct db *db, int64_t first, int64_t end)
{
    if (PQserverVersion(db->conn) >= 140000)
        return g_strdup_printf("ctid >= '(%s,0)' AND ctid < '(%s,0)'", number_text(first).text,
                               number_text(end).text);
    return g_strdup_printf(
        "ctid = ANY (ARRAY(SELECT pg_catalog.format('(%%s,%%s)', page, item)::tid FROM"
        " pg_catalog.generate_series(%s, %s) AS page, pg_catalog.generate_series(1, 291) AS item))",
        number_text(first).text, number_text(end - 1).text);
}

/* Classes of SQLSTATE that speak of the server, the session or the whole table, not of one row. */
#define GENERAL_ERRORS "08 0A 25 40 42 53 54 55 57 58 XX"

/* Deletes a batch in parts, and halves a part that fails until it is one row, which stays. It runs
 * on the server, so that a table full of such rows neither takes long nor floods the server's log.
 * A trigger's message may quote the event, so only that of a foreign key is passed on. */
static const char delete_in_parts[] =
    "SET CONSTRAINTS ALL IMMEDIATE; DO $$ DECLARE tables oid[]; places tid[]; done int := 0;"
    " part int; gone int; deleted int := 0; kept int := 0; cause text := ''; BEGIN"
    " EXECUTE current_setting('walpost.find_rows') INTO tables, places;"
    " part := pg_catalog.cardinality(places);"
    " WHILE done < pg_catalog.cardinality(places) LOOP BEGIN"
    "  EXECUTE current_setting('walpost.delete_rows')"
    "  USING tables[done + 1:done + part], places[done + 1:done + part];"
    "  GET DIAGNOSTICS gone = ROW_COUNT;"
    "  deleted := deleted + gone; done := done + part; part := part * 2;"
    " EXCEPTION WHEN OTHERS THEN"
    "  IF left(SQLSTATE, 2) = ANY (string_to_array('" GENERAL_ERRORS "', ' ')) THEN RAISE; END IF;"
    "  IF part > 1 THEN part := part / 2; CONTINUE; END IF;"
    "  kept := kept + 1; done := done + 1;"
    "  cause := CASE WHEN SQLSTATE IN ('23503', '23001') THEN SQLERRM"
    "  ELSE 'a trigger or constraint refuses it with SQLSTATE ' || SQLSTATE END;"
    " END; END LOOP;"
    " PERFORM set_config('walpost.deleted', deleted::text, true),"
    " set_config('walpost.kept', kept::text, true), set_config('walpost.cause', cause, true);"
    " END $$; SELECT current_setting('walpost.deleted'), current_setting('walpost.kept'),"
    " current_setting('walpost.cause')";

static bool is_about_a_row(const struct error *err)
{
    char class[] = {err->sqlstate[0], err->sqlstate[1], 0};
    return *class && !strstr(GENERAL_ERRORS, class);
}

/* The lock lasts for one batch, so that it works through a pooler. Of two processes, the first to
 * meet the other's lock yields, and the other then finishes. */
static bool begin_batch(struct db *db, struct sweep *sweep, struct error *err)
{
    if (!db_begin(db, err))
        return false;
    g_autoptr(PGresult) lock =
        db_query(db, err,
                 "SELECT pg_try_advisory_xact_lock(hashtext('walpost.cleanup'), $1::oid::int),"
                 " set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),"
                 " set_config('enable_indexscan', 'off', true),"
                 " set_config('enable_bitmapscan', 'off', true)",
                 number_text(sweep->table->oid).text);
    if (!lock)
        return false;
    sweep->yielded = !db_bool(lock, 0, 0);
    return db_use_application_path(db, err);
}

/* The next two take `rows`, the end of a query that locks the batch's rows. */

static bool delete_all(struct db *db, struct sweep *sweep, const char *rows, int64_t *deleted,
                       struct error *err)
{
    /* The condition stands twice because partitions share ctids. */
    g_autofree char *sql =
        g_strdup_printf("DELETE FROM %s o WHERE %s AND ctid = ANY (ARRAY(SELECT ctid %s))",
                        sweep->table->sql_name, sweep->condition, rows);
    g_autoptr(PGresult) done = db_query(db, err, sql);
    if (!done)
        return false;
    *deleted = g_ascii_strtoll(PQcmdTuples(done), NULL, 10);
    return true;
}

static bool delete_some(struct db *db, struct sweep *sweep, const char *rows, int64_t *deleted,
                        struct error *err)
{
    g_autofree char *find =
        g_strdup_printf("SELECT pg_catalog.array_agg(tableoid), pg_catalog.array_agg(ctid) FROM "
                        "(SELECT tableoid, ctid %s) found",
                        rows);
    g_autofree char *delete = g_strdup_printf("DELETE FROM %s WHERE ctid = ANY ($2) AND (tableoid, "
                                              "ctid) IN (SELECT * FROM unnest($1, $2))",
                                              sweep->table->sql_name);
    if (!db_exec(db, err,
                 "SELECT set_config('walpost.find_rows', $1, true),"
                 " set_config('walpost.delete_rows', $2, true)",
                 find, delete))
        return false;
    g_autoptr(PGresult) done = db_query(db, err, delete_in_parts);
    if (!done)
        return false;
    *deleted = db_number(done, 0, 0);
    sweep->kept += db_number(done, 0, 1);
    if (db_number(done, 0, 1) > 0)
        g_strlcpy(sweep->cause, db_text(done, 0, 2), sizeof sweep->cause);
    return true;
}

typedef bool delete_fn(struct db *db, struct sweep *sweep, const char *rows, int64_t *deleted,
                       struct error *err);

static bool delete_batch(struct db *db, struct sweep *sweep, const char *rows, delete_fn *delete,
                         struct error *err)
{
    int64_t deleted = 0;
    if (!begin_batch(db, sweep, err))
        return false;
    if (!sweep->yielded && !delete (db, sweep, rows, &deleted, err))
        return false;
    if (deleted > 0 && sweep->after_delete && !db_exec(db, err, sweep->after_delete))
        return false;
    if (!db_commit(db, err))
        return false;
    sweep->deleted += deleted;
    return true;
}

static bool sweep_pages(struct db *db, struct sweep *sweep, int64_t page, struct error *err)
{
    g_autofree char *pages = on_pages(db, page, page + BATCH_PAGES);
    g_autofree char *rows = g_strdup_printf("FROM %s o WHERE %s AND %s FOR UPDATE SKIP LOCKED",
                                            sweep->table->sql_name, sweep->condition, pages);
    if (delete_batch(db, sweep, rows, delete_all, err))
        return true;
    if (!db_rollback(db) || !is_about_a_row(err))
        return false;
    if (delete_batch(db, sweep, rows, delete_some, err))
        return true;
    db_rollback(db);
    return false;
}

bool sweep_run(struct db *db, struct sweep *sweep, struct error *err)
{
    Oid measured = sweep->partition ? sweep->partition : sweep->table->oid;
    g_autoptr(PGresult) size = db_query(db, err, count_pages, number_text(measured).text);
    if (!size)
        return false;
    struct progress progress = {.what = "clean-up, pages", .total = db_number(size, 0, 0)};
    bool ok = true;
    for (int64_t page = 0; ok && page < progress.total && !sweep->yielded && !stop_requested();
         page += BATCH_PAGES) {
        progress_show(&progress, page);
        ok = sweep_pages(db, sweep, page, err);
    }
    progress_end(&progress);
    return ok;
}
