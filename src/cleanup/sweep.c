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

/* The rows on the pages from $1 up to $2. Before version 14 PostgreSQL cannot scan such a range, so
 * it gets every place on them that a row may have. */
static const char *on_pages(const struct db *db)
{
    if (PQserverVersion(db->conn) >= 140000)
        return "ctid >= ('(' || $1 || ',0)')::tid AND ctid < ('(' || $2 || ',0)')::tid";
    return "ctid = ANY (ARRAY(SELECT ('(' || page || ',' || item || ')')::tid FROM"
           " generate_series($1::int8, $2::int8 - 1) AS page, generate_series(1, 291) AS item))";
}

/* The lock lasts for one batch, so that it works through a pooler. Of two processes, the first to
 * meet the other's lock yields, and the other then finishes. */
static bool delete_batch(struct db *db, struct sweep *sweep, const char *sql, int64_t page,
                         struct error *err)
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
    if (sweep->yielded)
        return db_commit(db, err);
    g_autoptr(PGresult) done =
        db_query(db, err, sql, number_text(page).text, number_text(page + BATCH_PAGES).text);
    if (!done)
        return false;
    int64_t deleted = g_ascii_strtoll(PQcmdTuples(done), NULL, 10);
    if ((deleted > 0 && sweep->after_delete && !db_exec(db, err, sweep->after_delete)) ||
        !db_commit(db, err))
        return false;
    sweep->deleted += deleted;
    return true;
}

bool sweep_run(struct db *db, struct sweep *sweep, struct error *err)
{
    g_autoptr(PGresult) size = db_query(db, err, count_pages, number_text(sweep->table->oid).text);
    if (!size)
        return false;
    /* The condition stands twice because partitions share ctids. */
    g_autofree char *sql =
        g_strdup_printf("DELETE FROM %1$s WHERE %2$s AND ctid = ANY (ARRAY("
                        "SELECT ctid FROM %1$s WHERE %2$s AND %3$s FOR UPDATE SKIP LOCKED))",
                        sweep->table->sql_name, sweep->condition, on_pages(db));
    struct progress progress = {.what = "clean-up, pages", .total = db_number(size, 0, 0)};
    bool ok = true;
    for (int64_t page = 0; ok && page < progress.total && !sweep->yielded && !stop_requested();
         page += BATCH_PAGES) {
        progress_show(&progress, page);
        ok = delete_batch(db, sweep, sql, page, err);
    }
    progress_end(&progress);
    return ok;
}
