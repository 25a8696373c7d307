#include "relay/backlog.h"

#include "base/text.h"
#include "due/waiting.h"
#include "outbox/row_store.h"
#include "parked/parked.h"
#include "publish/chunks.h"

char *backlog_condition(const struct outbox *outbox, const char *slot, enum backfill rows)
{
    if (rows == BACKFILL_NONE)
        return g_strdup("false");
    const struct row_store *store = outbox->rows;
    g_autofree char *is_parked = parked_holds_row(slot, outbox);
    g_autofree char *is_waiting = waiting_condition(outbox);
    /* A row that is not due yet is listed, and the publisher then hands it to the timer. */
    return g_strdup_printf("(%s AND %s AND NOT %s AND (%s OR NOT %s))",
                           rows == BACKFILL_ALL ? "true" : store->is_pending,
                           rows == BACKFILL_ALL ? "true" : store->matches, is_parked,
                           store->is_waiting, is_waiting);
}

char *backlog_list_sql(const struct outbox *outbox, const char *slot, const char *condition,
                       bool is_one_of_many)
{
    g_autofree char *chunks = chunks_of_outbox(outbox, condition);
    return g_strdup_printf(
        "WITH listed AS (INSERT INTO walpost.backlog (slot, chunk, size, ids, ctids, table_oid)\n"
        "  SELECT '%1$s', chunk + (SELECT coalesce(max(chunk), 0) FROM walpost.backlog"
        " WHERE slot = '%1$s'), cardinality(ids), ids, ctids, %3$s::oid\n  FROM (%2$s) chunks\n"
        "  RETURNING size)\n"
        "SELECT sum(size) AS older_rows FROM listed",
        slot, chunks, is_one_of_many ? number_text(outbox->table->oid).text : "NULL");
}

bool backlog_list(struct db *db, const char *slot, const struct outboxes *outboxes,
                  const struct outbox *outbox, const char *condition, int64_t *count,
                  struct error *err)
{
    g_autofree char *sql = backlog_list_sql(outbox, slot, condition, outboxes->is_many);
    if (!row_store_check_ids(db, outbox, condition, err))
        return false;
    g_autoptr(PGresult) listed = db_query(db, err, sql);
    if (!listed)
        return FAIL_PREFIX(err, "could not list the rows of %s", outbox->name);
    *count += db_number(listed, 0, 0);
    return true;
}

bool backlog_count(struct db *db, const char *slot, int64_t *count, struct error *err)
{
    g_autoptr(PGresult) left =
        db_query(db, err, "SELECT sum(size - done) FROM walpost.backlog WHERE slot = $1", slot);
    if (!left)
        return false;
    *count = db_number(left, 0, 0);
    return true;
}

bool backlog_name_table(struct db *db, const char *slot, Oid table, struct error *err)
{
    return db_exec(
        db, err, "UPDATE walpost.backlog SET table_oid = $2 WHERE slot = $1 AND table_oid IS NULL",
        slot, number_text(table).text);
}

PGresult *backlog_keep_only(struct db *db, const char *slot, const char *tables, struct error *err)
{
    return db_query(
        db, err,
        "WITH gone AS (DELETE FROM walpost.backlog WHERE slot = $1"
        " AND table_oid NOT IN (SELECT unnest($2::oid[])) RETURNING table_oid, size, done)"
        " SELECT table_oid, sum(size - done) FROM gone GROUP BY 1",
        slot, tables);
}

bool backlog_plan(struct db *db, const char *slot, const struct outboxes *outboxes,
                  struct table_plan *plan, int64_t *count, struct error *err)
{
    /* A chunk whose rows are all settled is still there until the next one is reached. */
    g_autoptr(PGresult) first =
        db_query(db, err,
                 "SELECT chunk, done, greatest(sum(size - done) OVER (), 1)"
                 " FROM walpost.backlog WHERE slot = $1 ORDER BY chunk LIMIT 1",
                 slot);
    if (!first)
        return false;
    *count = PQntuples(first) > 0 ? db_number(first, 0, 2) : 0;
    if (*count == 0)
        return true;
    *plan = (struct table_plan){
        .what = "backfill",
        .chunks = g_strdup_printf(
            "SELECT chunk, ids, ctids, table_oid FROM walpost.backlog WHERE slot = '%s'", slot),
        .has_ctids = true,
        .start = {.commit_lsn = (lsn_t)db_number(first, 0, 0),
                  .ordinal = (uint64_t)db_number(first, 0, 1)},
        .checks = ROW_CHECK_DUE,
    };
    if (outboxes->is_many)
        plan->outboxes = outboxes;
    else
        plan->outbox = outboxes->items[0];
    return true;
}

bool backlog_advance(struct db *db, const char *slot, int64_t epoch, struct position position,
                     struct error *err)
{
    return db_exec(db, err, "SELECT walpost.advance_backlog($1, $2, $3, $4, $5)", slot,
                   number_text(epoch).text, number_text((int64_t)position.done_lsn).text,
                   number_text((int64_t)position.commit_lsn).text,
                   number_text((int64_t)position.ordinal).text);
}
