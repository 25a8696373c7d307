#include "publish/chunks.h"

char *chunks_query(const char *rows, const char *order)
{
    return g_strdup_printf(
        "SELECT chunk, array_agg(id::text ORDER BY place) AS ids FROM ("
        "SELECT id, row_number() OVER w AS place,"
        " 1 + sum(greatest(bytes, 2048)) OVER w / 4194304 AS chunk FROM (%s) r"
        " WINDOW w AS (ORDER BY %s ROWS UNBOUNDED PRECEDING)) placed GROUP BY chunk ORDER BY chunk",
        rows, order);
}

static bool is_integer(Oid type)
{
    return type == TYPE_INT2 || type == TYPE_INT4 || type == TYPE_INT8;
}

static void append_size(GString *sql, const struct table *table)
{
    g_string_append(sql, "0");
    for (int i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (!is_integer(column->type) && column->type != TYPE_UUID && column->type != TYPE_BOOL &&
            column->type != TYPE_TIMESTAMPTZ)
            g_string_append_printf(sql, " + coalesce(octet_length(o.%s::text), 0)",
                                   column->sql_name);
    }
}

char *chunks_of_outbox(const struct outbox *outbox, const char *condition)
{
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    int time = outbox->layout.time;
    g_autoptr(GString) rows = g_string_new(NULL);
    g_string_printf(rows, "SELECT o.%s AS id, ", id->sql_name);
    append_size(rows, outbox->table);
    /* The rows of one transaction share a time. Its statements and their places tell them apart. */
    g_string_append_printf(rows,
                           " AS bytes, %s%s AS made, age(o.xmin) AS age,"
                           " o.cmin::text::bigint AS statement, o.ctid AS spot FROM %s o WHERE %s",
                           time < 0 ? "" : "o.",
                           time < 0 ? "0" : outbox_column(outbox, time)->sql_name,
                           outbox->table->sql_name, condition);
    return chunks_query(rows->str,
                        is_integer(id->type) ? "made, id" : "made, age DESC, statement, spot");
}

char *chunks_rows_query(const struct outbox *outbox)
{
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    return g_strdup_printf("SELECT %s, u.place, 0, NULL FROM unnest($1::%s[]) WITH ORDINALITY"
                           " u (id, place) JOIN %s o ON o.%s = u.id ORDER BY u.place",
                           outbox->select_list, id->sql_type, outbox->table->sql_name,
                           id->sql_name);
}
