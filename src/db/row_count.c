#include "db/row_count.h"

#include "base/json.h"

/* Stale statistics must not tempt the planner to read the whole table, or a whole index. */
bool row_count_prepare(struct db *db, struct error *err)
{
    return db_exec(db, err,
                   "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;"
                   "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off");
}

bool row_count_begin(struct db *db, struct error *err)
{
    return db_begin(db, err) && row_count_prepare(db, err);
}

bool row_count_read(struct db *db, const char *table, const char *condition, struct row_count *rows,
                    struct error *err)
{
    *rows = (struct row_count){0};
    g_autofree char *explain =
        g_strdup_printf("EXPLAIN (FORMAT JSON) SELECT FROM %s WHERE %s", table, condition);
    g_autoptr(PGresult) plan = db_query(db, err, explain);
    if (!plan)
        return false;
    if (strstr(db_text(plan, 0, 0), "\"Seq Scan\""))
        return true;
    g_autofree char *count =
        g_strdup_printf("SELECT count(*) FROM (SELECT FROM %s WHERE %s LIMIT %d) AS first", table,
                        condition, ROW_COUNT_EXACT_MAX + 1);
    g_autoptr(PGresult) counted = db_query(db, err, count);
    if (!counted)
        return false;
    rows->known = true;
    rows->count = db_number(counted, 0, 0);
    rows->exact = rows->count <= ROW_COUNT_EXACT_MAX;
    if (rows->exact)
        return true;
    g_autofree struct json *root = json_parse(db_slice(plan, 0, 0), err);
    if (!root)
        return false;
    g_autofree char *estimate =
        json_dup_text(json_member(json_member(root->first, "Plan"), "Plan Rows"));
    rows->count = MAX(rows->count, g_ascii_strtoll(estimate, NULL, 10));
    return true;
}
