#include "due/waiting.h"

#include "base/clock.h"
#include "db/sql.h"
#include "outbox/row_store.h"

#define FIRST_DUE                                                                                  \
    "SELECT event_id, due_at, number FROM walpost.waiting"                                         \
    " WHERE slot = $1 AND outbox = $2 AND due_at <= now() ORDER BY due_at, number LIMIT 2000"

static struct time_text due_text(int64_t due_us)
{
    const int64_t year_10000_us = 253402300800LL * G_USEC_PER_SEC;
    return due_us < year_10000_us ? time_text(MAX(due_us, 0)) : (struct time_text){"infinity"};
}

bool waiting_add(struct db *db, const char *slot, const struct waiting_row *rows, size_t count,
                 struct error *err)
{
    if (count == 0)
        return true;
    g_autoptr(GString) outboxes = g_string_new("{}");
    g_autoptr(GString) ids = g_string_new("{}");
    g_autoptr(GString) times = g_string_new("{}");
    for (size_t i = 0; i < count; i++) {
        sql_array_add(outboxes, slice_of(rows[i].outbox->name));
        sql_array_add(ids, rows[i].id);
        sql_array_add(times, slice_of(due_text(rows[i].due_us).text));
    }
    /* A row can be deleted and inserted again under its id within one batch. */
    if (!db_exec(db, err,
                 "INSERT INTO walpost.waiting (slot, outbox, event_id, due_at)"
                 " SELECT $1, outbox, id, due_at FROM (SELECT DISTINCT ON (outbox, id) *"
                 " FROM unnest($2::text[], $3::text[], $4::timestamptz[])"
                 " WITH ORDINALITY u (outbox, id, due_at, place)"
                 " ORDER BY outbox, id, place DESC) latest ORDER BY place"
                 " ON CONFLICT (slot, outbox, event_id)"
                 " DO UPDATE SET due_at = excluded.due_at, number = DEFAULT",
                 slot, outboxes->str, ids->str, times->str))
        return FAIL_PREFIX(err, "could not record the rows that are not due yet");
    return true;
}

char *waiting_condition(const struct outbox *outbox)
{
    if (!outbox->rows->due)
        return g_strdup("false");
    g_autofree char *name = sql_literal(outbox->name);
    return g_strdup_printf("(coalesce(%s, false) OR EXISTS (SELECT FROM walpost.waiting w"
                           " WHERE w.outbox = %s AND w.event_id = %s))",
                           outbox->rows->is_waiting, name, outbox->rows->id);
}

bool waiting_exists(struct db *db, const char *slot, bool *exists, struct error *err)
{
    g_autoptr(PGresult) first =
        db_query(db, err, "SELECT FROM walpost.waiting WHERE slot = $1 LIMIT 1", slot);
    *exists = first && PQntuples(first) > 0;
    return first != NULL;
}

PGresult *waiting_find_due(struct db *db, const char *slot, const char *outboxes, struct error *err)
{
    return db_query(db, err,
                    "SELECT DISTINCT outbox FROM (SELECT outbox FROM walpost.waiting"
                    " WHERE slot = $1 AND due_at <= now() AND outbox = ANY ($2)"
                    " AND NOT EXISTS (SELECT FROM walpost.backlog WHERE slot = $1)"
                    " ORDER BY due_at, number LIMIT 2000) earliest",
                    slot, outboxes);
}

PGresult *waiting_read_due(struct db *db, const struct charset *charset, const char *slot,
                           const struct outbox *outbox, struct error *err)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *has_id = row_store_id_is(outbox, "w.event_id");
    g_autofree char *sql = g_strdup_printf(
        "WITH due AS MATERIALIZED (" FIRST_DUE "),"
        " sized AS MATERIALIZED (SELECT w.*, sum(size.bytes) OVER (ORDER BY w.due_at, w.number)"
        "  - size.bytes AS bytes_before FROM due w LEFT JOIN LATERAL (SELECT coalesce(%2$s, 0) AS "
        "bytes"
        "  FROM %1$s o WHERE %3$s AND %4$s LIMIT 1) size ON true),"
        " gone AS (DELETE FROM walpost.waiting x USING sized w WHERE w.bytes_before IS NULL"
        "  AND (x.slot, x.outbox, x.event_id, x.number) = ($1, $2, w.event_id, w.number))"
        " SELECT %5$s, w.number FROM sized w JOIN %1$s o ON %3$s AND %4$s"
        " WHERE w.bytes_before < 4 << 20 ORDER BY w.due_at, w.number",
        outbox->name, rows->bytes, has_id, rows->is_pending, rows->select_list);
    g_autofree char *encoded = charset_encode(charset, sql);
    g_autofree char *name = charset_encode(charset, outbox->name);
    PGresult *due = db_query(db, err, encoded, slot, name);
    if (!due)
        error_prefix(err, "could not read the due rows of %s", outbox->name);
    return due;
}

bool waiting_remove(struct db *db, const char *numbers, struct error *err)
{
    return db_exec(db, err, "DELETE FROM walpost.waiting WHERE number = ANY ($1)", numbers);
}

bool waiting_count(struct db *db, const char *slot, struct row_count *count, struct error *err)
{
    g_autofree char *literal = sql_literal(slot);
    g_autofree char *is_ours = g_strconcat("slot = ", literal, NULL);
    return row_count_read(db, "walpost.waiting", is_ours, count, err);
}
