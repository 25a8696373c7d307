#include "ops/rows.h"

#include "base/clock.h"
#include "base/progress.h"
#include "db/sql.h"
#include "outbox/encoder.h"
#include "replication/timestamp.h"

#include <poll.h>

/* A transaction below the slot's catalog_xmin ended before the slot's confirmed position. */
char *rows_passed_condition(const char *slot)
{
    g_autofree char *literal = sql_literal(slot);
    return g_strdup_printf(
        "age(o.xmin) > (SELECT age(catalog_xmin) FROM pg_replication_slots, walpost.relay r"
        " WHERE slot_name = %1$s AND r.slot = %1$s AND owed IS NULL"
        " AND NOT EXISTS (SELECT FROM walpost.backlog b WHERE b.slot = %1$s))",
        literal);
}

/* The table's columns, then `parked` and `due`. */
static char *statement(const struct row_reader *reader)
{
    const struct outbox *outbox = reader->outbox;
    g_autofree char *slot = sql_literal(reader->slot);
    g_autofree char *failed = sql_literal(outbox->config->outbox.status_failed);
    g_autofree char *table = sql_literal(outbox->table->sql_name);
    GString *sql = g_string_new(NULL);
    g_string_printf(sql,
                    "SELECT %1$s, EXISTS (SELECT FROM walpost.parked p WHERE p.slot = %2$s"
                    " AND p.event_id = o.%3$s::text) OR EXISTS (SELECT FROM walpost.discarded d"
                    " WHERE d.outbox = %4$s AND d.event_id = o.%3$s::text)",
                    outbox->select_list, slot, outbox_column(outbox, outbox->layout.id)->sql_name,
                    table);
    if (outbox->config->outbox.status_failed)
        g_string_append_printf(sql, " OR o.%s = %s",
                               outbox_column(outbox, outbox->status)->sql_name, failed);
    g_autofree char *is_passed = rows_passed_condition(reader->slot);
    g_string_append_printf(sql, ", %s OR %s FROM %s o", outbox->is_sent, is_passed,
                           outbox->table->sql_name);
    if (reader->since_us)
        g_string_append_printf(sql, " WHERE o.%s >= '%s'::timestamptz",
                               outbox_column(outbox, outbox->layout.time)->sql_name,
                               time_text(reader->since_us).text);
    return g_string_free(sql, FALSE);
}

static void describe(struct encoder *encoder, const PGresult *result, struct slice *values,
                     struct audited_row *row)
{
    int count = PQnfields(result) - 2;
    for (int i = 0; i < count; i++)
        values[i] = db_slice(result, 0, i);
    struct error bad;
    *row = (struct audited_row){.parked = db_bool(result, 0, count),
                                .due = db_bool(result, 0, count + 1)};
    row->encodes =
        encoder_encode(encoder, values, (struct origin){0}, &row->event, &row->record, &bad);
    if (!row->event.time.data || !timestamp_parse(row->event.time, &row->time_us))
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
static bool stream(struct db *db, const struct outbox *outbox, const char *select, row_fn *each,
                   void *context, struct error *err)
{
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
    struct progress progress = {.what = "rows read"};
    bool ok = true;
    bool ended = false;
    for (int64_t count = 0; !ended && wait_for_row(db, err);) {
        g_autoptr(PGresult) result = PQgetResult(db->conn);
        ended = !result;
        if (result && PQresultStatus(result) == PGRES_SINGLE_TUPLE) {
            struct audited_row row;
            describe(encoder, result, values, &row);
            each(context, &row);
            progress_show(&progress, ++count);
        } else if (result && ok && PQresultStatus(result) == PGRES_FATAL_ERROR) {
            db_explain(db, result, err);
            ok = false;
        }
    }
    progress_end(&progress);
    return (ok && ended) || FAIL_PREFIX(err, "could not read %s", outbox->table->sql_name);
}

bool rows_read(const struct row_reader *reader, row_fn *each, void *context, struct error *err)
{
    g_autofree char *sql = statement(reader);
    int64_t usual_timeout_ms = reader->db->timeout_ms;
    reader->db->timeout_ms = 0;
    bool ok = stream(reader->db, reader->outbox, sql, each, context, err);
    reader->db->timeout_ms = usual_timeout_ms;
    return ok;
}

bool rows_sample(struct db *db, const struct outbox *outbox, row_fn *each, void *context,
                 struct error *err)
{
    g_autofree char *name = sql_literal(outbox->table->sql_name);
    g_autofree char *sql = g_strdup_printf(
        "SELECT %1$s, false, false FROM %2$s o TABLESAMPLE SYSTEM (("
        " SELECT least(100, 100.0 * 256 * 1024 / (sum(pg_relation_size(relid)) + 1))"
        " FROM (SELECT %3$s::regclass UNION SELECT relid FROM pg_partition_tree(%3$s)) t (relid)"
        ")) LIMIT 1000",
        outbox->select_list, outbox->table->sql_name, name);
    return stream(db, outbox, sql, each, context, err);
}
