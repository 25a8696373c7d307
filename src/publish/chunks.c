#include "publish/chunks.h"

#include "outbox/row_store.h"

char *chunks_query(const char *rows, const char *order)
{
    return g_strdup_printf(
        "SELECT chunk, array_agg(id::text ORDER BY place) AS ids FROM ("
        "SELECT id, row_number() OVER w AS place,"
        " 1 + sum(greatest(bytes, 2048)) OVER w / 4194304 AS chunk FROM (%s) r"
        " WINDOW w AS (ORDER BY %s ROWS UNBOUNDED PRECEDING)) placed GROUP BY chunk ORDER BY chunk",
        rows, order);
}

char *chunks_of_outbox(const struct outbox *outbox, const char *condition)
{
    const struct row_store *store = outbox->rows;
    /* OFFSET 0 has the sizes worked out first, so that payloads stay out of the sort. */
    g_autofree char *rows = g_strdup_printf(
        "SELECT %s AS id, %s AS bytes, ROW(%s) AS turn FROM %s o WHERE (%s) AND %s OFFSET 0",
        store->id, store->bytes, store->oldest_first, outbox->name, condition, store->is_event);
    return chunks_query(rows, "turn");
}

char *chunks_rows_query(const struct outbox *outbox)
{
    g_autofree char *is_listed = row_store_id_is(outbox, "u.id");
    return g_strdup_printf("SELECT %s, u.place, 0, NULL FROM unnest($1::text[]) WITH ORDINALITY"
                           " u (id, place) JOIN %s o ON %s AND %s ORDER BY u.place",
                           outbox->rows->select_list, outbox->name, is_listed,
                           outbox->rows->is_event);
}
