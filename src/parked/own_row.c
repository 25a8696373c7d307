/* Finds a dead letter's own row in the outbox. The letter's alias is `p`, and the row's `o`. */
#include "db/sql.h"
#include "outbox/row_store.h"
#include "parked/columns.h"
#include "parked/parked.h"

#define LETTER_ID "coalesce(p.event_id, p.repeated_id)"

static char *copied_value(const struct outbox *outbox, int column)
{
    g_autofree char *name = sql_literal(outbox_column(outbox, column)->name);
    return g_strdup_printf("p.column_values[pg_catalog.array_position(p.column_names, %s)]", name);
}

/* A column that was added since the event was parked counts as unchanged. */
static void append_unchanged(GString *sql, const struct outbox *outbox, int column)
{
    g_autofree char *name = sql_literal(outbox_column(outbox, column)->name);
    g_autofree char *copied = copied_value(outbox, column);
    g_autofree char *present = row_store_column_text(outbox, column);
    g_string_append_printf(sql, "(%s <> ALL (p.column_names) OR %s IS NOT DISTINCT FROM %s)", name,
                           copied, present);
}

/* Of a row with the letter's id. A corrected row and a new one both differ from the copy, but the
 * corrected one keeps its time. Where rows have no time, the sign of a new row is that the table
 * was truncated, or that the id was parked again. */
static char *is_own_row(const struct outbox *outbox)
{
    GString *sql = g_string_new("(");
    if (outbox->layout.time >= 0)
        append_unchanged(sql, outbox, outbox->layout.time);
    else
        g_string_append_printf(
            sql,
            "(p.filenode <> pg_catalog.pg_relation_filenode(%u)) IS NOT TRUE AND NOT EXISTS ("
            "SELECT FROM walpost.parked later WHERE later.slot = p.slot AND later.number > p.number"
            " AND coalesce(later.event_id, later.repeated_id) = " LETTER_ID
            " AND later.outbox = " PARKED_OUTBOX("p") ")",
            outbox->table->oid);
    g_string_append(sql, " OR true");
    for (int i = 0; i < outbox->table->column_count; i++) {
        if (i != outbox->layout.time && !outbox_column_is_marked(outbox, i))
            append_unchanged(g_string_append(sql, " AND "), outbox, i);
    }
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

char *parked_holds_row(const char *slot, const struct outbox *outbox)
{
    g_autofree char *slot_literal = sql_literal(slot);
    g_autofree char *table = sql_literal(outbox->name);
    g_autofree char *is_own = is_own_row(outbox);
    return g_strdup_printf("EXISTS (SELECT FROM walpost.parked p WHERE p.slot = %s AND " LETTER_ID
                           " = %s AND " PARKED_OUTBOX("p") " = %s AND %s)",
                           slot_literal, outbox->rows->id, table, is_own);
}

/* The condition of the join from a letter to its row. */
static char *join_condition(const struct outbox *outbox)
{
    g_autofree char *has_id = row_store_id_is(outbox, LETTER_ID);
    g_autofree char *is_own = is_own_row(outbox);
    return g_strdup_printf("%s AND %s", has_id, is_own);
}

char *parked_row_ids_query(const struct outbox *outbox)
{
    g_autofree char *joined = join_condition(outbox);
    return g_strdup_printf(
        "SELECT coalesce(array_agg(%s), '{}') FROM unnest($1::bigint[]) u (number)"
        " JOIN walpost.parked p ON p.number = u.number JOIN %s o ON %s",
        outbox->rows->id, outbox->name, joined);
}

/* A message has no row, so its copy is all that there is. */
static char *copies_query(const struct outbox *outbox)
{
    GString *sql = g_string_new("SELECT ");
    for (int i = 0; i < outbox->table->column_count; i++) {
        g_autofree char *copied = copied_value(outbox, i);
        g_string_append_printf(sql, "%s, ", copied);
    }
    g_string_append(sql, "u.place, -p.number, p.commit_lsn"
                         " FROM unnest($1::bigint[]) WITH ORDINALITY u (number, place)"
                         " JOIN walpost.parked p ON p.number = u.number ORDER BY u.place");
    return g_string_free(sql, FALSE);
}

char *parked_events_query(const struct outbox *outbox)
{
    if (!outbox->rows)
        return copies_query(outbox);
    GString *sql = g_string_new("SELECT DISTINCT ON (u.place) ");
    for (int i = 0; i < outbox->table->column_count; i++) {
        g_autofree char *copied = copied_value(outbox, i);
        g_autofree char *present = row_store_column_text(outbox, i);
        g_string_append_printf(sql, "CASE WHEN o.ctid IS NULL THEN %s ELSE %s END, ", copied,
                               present);
    }
    g_autofree char *joined = join_condition(outbox);
    g_string_append_printf(
        sql,
        "u.place, CASE WHEN o.ctid IS NULL THEN -p.number ELSE p.number END, p.commit_lsn"
        " FROM unnest($1::bigint[]) WITH ORDINALITY u (number, place)"
        " JOIN walpost.parked p ON p.number = u.number LEFT JOIN %s o ON %s ORDER BY u.place",
        outbox->name, joined);
    return g_string_free(sql, FALSE);
}
