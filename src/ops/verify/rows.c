#include "ops/verify/rows.h"

#include "base/clock.h"
#include "base/progress.h"
#include "db/sql.h"
#include "outbox/encoder.h"
#include "replication/timestamp.h"

/* A transaction below the slot's catalog_xmin ended before the slot's confirmed position. */
static const char is_passed[] =
    "age(o.xmin) > (SELECT age(catalog_xmin) FROM pg_replication_slots, walpost.relay r"
    " WHERE slot_name = %1$s AND r.slot = %1$s AND owed IS NULL"
    " AND NOT EXISTS (SELECT FROM walpost.backlog b WHERE b.slot = %1$s))";

/* The table's columns, then `parked` and `due`. */
static char *statement(const struct row_reader *reader)
{
    const struct outbox *outbox = reader->outbox;
    g_autofree char *slot = sql_literal(reader->slot);
    g_autofree char *failed = sql_literal(outbox->config->outbox.status_failed);
    GString *sql = g_string_new(NULL);
    g_string_printf(sql,
                    "SELECT %s, EXISTS (SELECT FROM walpost.parked p WHERE p.slot = %s"
                    " AND p.event_id = o.%s::text)",
                    outbox->select_list, slot, outbox_column(outbox, outbox->layout.id)->sql_name);
    if (outbox->config->outbox.status_failed)
        g_string_append_printf(sql, " OR o.%s = %s",
                               outbox_column(outbox, outbox->status)->sql_name, failed);
    g_string_append_printf(sql, ", %s OR ", outbox->is_sent);
    g_string_append_printf(sql, is_passed, slot);
    g_string_append_printf(sql, " FROM %s o", outbox->table->sql_name);
    if (reader->since_us)
        g_string_append_printf(sql, " WHERE o.%s >= '%s'::timestamptz",
                               outbox_column(outbox, outbox->layout.time)->sql_name,
                               time_text(reader->since_us).text);
    /* In the same message, so that a slow reader never leaves the transaction idle. */
    g_string_append(sql, "; COMMIT");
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

bool rows_read(const struct row_reader *reader, row_fn *each, void *context, struct error *err)
{
    struct db *db = reader->db;
    GUARD(encoder_free) struct encoder *encoder = encoder_new(reader->outbox, err);
    int64_t usual_timeout_ms = db->timeout_ms;
    db->timeout_ms = 0;
    bool ok = encoder && db_begin(db, err);
    db->timeout_ms = usual_timeout_ms;
    if (!ok)
        return false;
    g_autofree char *sql = statement(reader);
    if (!PQsendQuery(db->conn, sql) || !PQsetSingleRowMode(db->conn)) {
        db_explain(db, NULL, err);
        return false;
    }

    g_autofree struct slice *values = g_new(struct slice, reader->outbox->table->column_count);
    struct progress progress = {.what = "verify, rows read"};
    int64_t count = 0;
    for (PGresult *result; (result = PQgetResult(db->conn)); PQclear(result)) {
        if (PQresultStatus(result) == PGRES_SINGLE_TUPLE) {
            struct audited_row row;
            describe(encoder, result, values, &row);
            each(context, &row);
            progress_show(&progress, ++count);
        } else if (ok && PQresultStatus(result) == PGRES_FATAL_ERROR) {
            db_explain(db, result, err);
            ok = FAIL_PREFIX(err, "could not read %s", reader->outbox->table->sql_name);
        }
    }
    progress_end(&progress);
    return ok;
}
