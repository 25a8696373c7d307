#include "ops/rows.h"

#include "base/clock.h"
#include "base/progress.h"
#include "db/sql.h"
#include "due/waiting.h"
#include "outbox/encoder.h"
#include "outbox/row_store.h"
#include "parked/discarded.h"
#include "parked/parked.h"
#include "relay/replay_rows.h"
#include "relay/state.h"

#include <poll.h>

/* Each statement gives the table's columns, then `parked`, `passed` and `waiting`. */
#define NO_STATE "false, false, false"

struct reading {
    struct db *db;
    row_fn *each;
    void *context;
    struct progress progress;
    int64_t count;
};

static char *audited_condition(const struct row_reader *reader, const struct outbox *outbox)
{
    g_autofree char *is_event = replay_row_condition(outbox);
    if (!reader->since_us)
        return g_steal_pointer(&is_event);
    g_autofree char *since = g_strdup_printf("'%s'::timestamptz", time_text(reader->since_us).text);
    g_autofree char *is_recent = row_store_time_between(outbox, since, NULL);
    return g_strdup_printf("%s AND %s", is_event, is_recent);
}

static char *audit_statement(const struct row_reader *reader, const struct outbox *outbox)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *is_parked = parked_holds_row(reader->slot, outbox);
    g_autofree char *is_discarded = discarded_holds_row(outbox);
    g_autofree char *is_passed = state_passed_condition(reader->slot);
    g_autofree char *is_waiting = waiting_condition(outbox);
    g_autofree char *is_audited = audited_condition(reader, outbox);
    return g_strdup_printf("SET LOCAL jit = off;"
                           "SELECT %s, %s OR %s OR %s, %s OR %s, %s FROM %s o WHERE %s",
                           rows->select_list, rows->is_failed, is_parked, is_discarded,
                           rows->is_sent, is_passed, is_waiting, outbox->name, is_audited);
}

static void describe(struct encoder *encoder, const PGresult *result, struct slice *values,
                     struct audited_row *row)
{
    int count = row->outbox->table->column_count;
    for (int i = 0; i < count; i++)
        values[i] = db_slice(result, 0, i);
    row->parked = db_bool(result, 0, count);
    row->passed = db_bool(result, 0, count + 1);
    row->waiting = db_bool(result, 0, count + 2);
    struct error bad;
    row->encodes =
        encoder_encode(encoder, values, (struct origin){0}, &row->event, &row->record, &bad);
    if (!row->event.time.data ||
        !time_format_read(row->event.time_format, row->event.time, &row->time_us))
        row->time_us = 0;
}

static bool wait_for_row(struct db *db, struct error *err)
{
    int limit_ms = db->timeout_ms ? 2 * (int)db->timeout_ms : -1;
    while (PQisBusy(db->conn)) {
        struct pollfd socket = {PQsocket(db->conn), PQflush(db->conn) ? POLLIN | POLLOUT : POLLIN};
        db->given_up = poll(&socket, 1, limit_ms) == 0;
        if (db->given_up)
            return FAIL(err, ERROR_TRANSIENT, "PostgreSQL did not answer in time");
        if (!db_check(db, err))
            return false;
    }
    return true;
}

/* Single-row mode keeps one row in memory, however large the rows are. */
static bool stream(struct reading *reading, const struct outbox *outbox, const char *select,
                   struct error *err)
{
    struct db *db = reading->db;
    GUARD(encoder_free) struct encoder *encoder = encoder_new(outbox, err);
    if (!encoder || !db_begin(db, err))
        return false;
    /* In one message, so that a slow reader never leaves the transaction idle. */
    g_autofree char *sql = g_strconcat(select, "; COMMIT", NULL);
    if (!PQsendQuery(db->conn, sql) || !PQsetSingleRowMode(db->conn)) {
        db_explain(db, NULL, err);
        return false;
    }
    g_autofree struct slice *values = g_new(struct slice, outbox->table->column_count);
    bool ok = true;
    bool ended = false;
    while (!ended && wait_for_row(db, err)) {
        g_autoptr(PGresult) result = PQgetResult(db->conn);
        ended = !result;
        if (result && PQresultStatus(result) == PGRES_SINGLE_TUPLE) {
            struct audited_row row = {outbox};
            describe(encoder, result, values, &row);
            reading->each(reading->context, &row);
            if (reading->progress.what)
                progress_show(&reading->progress, ++reading->count);
        } else if (result && ok && PQresultStatus(result) == PGRES_FATAL_ERROR) {
            db_explain(db, result, err);
            ok = false;
        }
    }
    if (!ok || !ended)
        return FAIL_PREFIX(err, "could not read %s", outbox->name);
    return true;
}

bool rows_read(const struct row_reader *reader, row_fn *each, void *context, struct error *err)
{
    struct reading reading = {reader->db, each, context, {.what = "rows read"}};
    int64_t usual_timeout_ms = reader->db->timeout_ms;
    reader->db->timeout_ms = 0;
    bool ok = true;
    for (guint i = 0; ok && i < reader->tables->len; i++) {
        g_autofree char *sql = audit_statement(reader, reader->tables->pdata[i]);
        ok = stream(&reading, reader->tables->pdata[i], sql, err);
    }
    progress_end(&reading.progress);
    reader->db->timeout_ms = usual_timeout_ms;
    return ok;
}

PGresult *rows_find_repeated_ids(const struct row_reader *reader, const struct outbox *outbox,
                                 struct error *err)
{
    g_autofree char *is_event = replay_row_condition(outbox);
    g_autofree char *is_audited = audited_condition(reader, outbox);
    g_autofree char *sql = g_strdup_printf(
        "SELECT %1$s, count(*), count(*) OVER () FROM %2$s o WHERE %3$s AND %1$s IS NOT NULL"
        " GROUP BY 1 HAVING count(*) > 1 AND bool_or(%4$s) ORDER BY 1 LIMIT 100",
        outbox->rows->id, outbox->name, is_event, is_audited);
    int64_t usual_timeout_ms = reader->db->timeout_ms;
    reader->db->timeout_ms = 0;
    PGresult *repeated = db_query(reader->db, err, sql);
    reader->db->timeout_ms = usual_timeout_ms;
    return repeated;
}

bool rows_sample(struct db *db, const struct outbox *outbox, int most, row_fn *each, void *context,
                 struct error *err)
{
    g_autofree char *name = sql_literal(outbox->name);
    g_autofree char *is_event = replay_row_condition(outbox);
    g_autofree char *sql = g_strdup_printf(
        "SELECT %1$s, " NO_STATE " FROM %2$s o TABLESAMPLE SYSTEM (("
        " SELECT least(100, 100.0 * 256 * 1024 / (sum(pg_relation_size(relid)) + 1))"
        " FROM (SELECT %3$s::regclass UNION SELECT relid FROM pg_partition_tree(%3$s)) t (relid)"
        ")) WHERE %4$s LIMIT %5$d",
        outbox->rows->select_list, outbox->name, name, is_event, most);
    return stream(&(struct reading){db, each, context}, outbox, sql, err);
}

bool rows_read_where(struct db *db, const struct outbox *outbox, const char *condition,
                     row_fn *each, void *context, struct error *err)
{
    g_autofree char *sql = g_strdup_printf("SELECT %s, " NO_STATE " FROM %s o WHERE %s",
                                           outbox->rows->select_list, outbox->name, condition);
    return stream(&(struct reading){db, each, context}, outbox, sql, err);
}
