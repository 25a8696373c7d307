#include "publish/chunks.h"

#include "outbox/row_store.h"

/* `rows` is an ordered query for (id, bytes, row_ctid). Sorting there keeps payloads out of the
 * sort. The ctids are left to follow the order of their input, which saves a sort for each chunk:
 * one that is out of place merely finds no row. */
static char *cut(const char *rows)
{
    return g_strdup_printf(
        "SELECT chunk, array_agg(id ORDER BY place)::text[] AS ids, array_agg(row_ctid) AS ctids"
        " FROM (SELECT 1 + place / 4194304 AS chunk, place, id, row_ctid FROM ("
        "SELECT id, row_ctid, sum(greatest(bytes, 2048)) OVER (ROWS UNBOUNDED PRECEDING) AS place"
        " FROM (%s) r) placed ORDER BY chunk, place) sorted GROUP BY chunk ORDER BY chunk",
        rows);
}

char *chunks_query(const char *rows, const char *order)
{
    g_autofree char *ordered = g_strdup_printf(
        "SELECT id, bytes, NULL::tid AS row_ctid FROM (%s) r ORDER BY %s", rows, order);
    return cut(ordered);
}

char *chunks_of_outbox(const struct outbox *outbox, const char *condition)
{
    const struct row_store *store = outbox->rows;
    /* A uuid is less than half the size of its text, which counts in the sorts. */
    const char *uuid =
        store->id_is_uuid ? outbox_column(outbox, outbox->layout.id)->sql_name : NULL;
    g_autofree char *rows =
        g_strdup_printf("SELECT %s%s AS id, %s AS bytes, o.ctid AS row_ctid FROM %s o WHERE (%s) "
                        "AND %s ORDER BY %s",
                        uuid ? "o." : "", uuid ? uuid : store->id, store->bytes, outbox->name,
                        condition, store->is_event, store->oldest_first);
    return cut(rows);
}

char *chunks_rows_query(const struct outbox *outbox)
{
    g_autofree char *is_listed = row_store_id_is(outbox, "u.id");
    return g_strdup_printf("SELECT %s, u.place, 0, NULL FROM unnest($1::text[]) WITH ORDINALITY"
                           " u (id, place) JOIN %s o ON %s AND %s ORDER BY u.place",
                           outbox->rows->select_list, outbox->name, is_listed,
                           outbox->rows->is_event);
}

char *chunks_unmoved_rows_query(const struct outbox *outbox)
{
    const struct row_store *store = outbox->rows;
    /* The planner is not to choose the index of the ids, and cannot for IS TRUE. */
    return g_strdup_printf(
        "SELECT %s, u.place, 0, NULL FROM unnest($1::text[], $2::tid[]) WITH ORDINALITY"
        " u (id, row_ctid, place) JOIN %s o ON o.ctid = u.row_ctid AND (%s = u.id) IS TRUE AND %s"
        " ORDER BY u.place",
        store->select_list, outbox->name, store->id, store->is_event);
}
