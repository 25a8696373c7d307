#include "ops/page.h"

#include "base/json.h"
#include "base/text.h"
#include "db/sql.h"
#include "replication/timestamp.h"

static bool is_time(const char *text)
{
    if (g_str_equal(text, "infinity") || g_str_equal(text, "-infinity"))
        return true;
    return strlen(text) <= 40 && timestamp_parse(slice_of(text), &(int64_t){0});
}

bool page_start_of(const struct page *page, struct page_start *start, struct error *err)
{
    *start = (struct page_start){0};
    if (!page->cursor) {
        start->condition = g_strdup("true");
        return true;
    }
    g_autofree char *text = g_uri_unescape_string(page->cursor, NULL);
    g_auto(GStrv) parts = g_strsplit(text && g_utf8_validate(text, -1, NULL) ? text : "", ",", 3);
    gint64 number = 0;
    if (g_strv_length(parts) != 3 || !is_time(parts[0]) ||
        !g_ascii_string_to_signed(parts[1], 10, G_MININT64, G_MAXINT64, &number, NULL)) {
        error_set(err, ERROR_CONFIG, "the cursor is none that this list has given");
        return FAIL_HINT(err, "pass a page's `next` as it is, or leave it out for the first page");
    }
    g_autofree char *at = sql_literal(parts[0]);
    g_autofree char *ref = sql_literal(parts[2]);
    g_snprintf(start->at, sizeof start->at, "%s::timestamptz", at);
    /* The first comparison is for an index. */
    start->condition = g_strdup_printf(
        "at %1$s= %2$s AND (at, number, ref COLLATE \"C\") %1$s (%2$s, %3$s, %4$s)",
        page->is_oldest_first ? ">" : "<", start->at, number_text(number).text, ref);
    return true;
}

void page_append_order(GString *sql, const struct page *page, const char *at)
{
    g_string_append_printf(
        sql, " ORDER BY %1$s %2$s, number %2$s, ref COLLATE \"C\" %2$s LIMIT %3$s", at,
        page->is_oldest_first ? "ASC" : "DESC", number_text(page->limit + 1).text);
}

void page_put(GString *out, const char *name, const struct page *page, const PGresult *rows)
{
    int count = (int)MIN(PQntuples(rows), page->limit);
    json_open(out, name, '[');
    for (int row = 0; row < count; row++)
        json_put_raw(out, NULL, db_slice(rows, row, 0));
    json_close(out, ']');
    g_autofree char *next = NULL;
    if (count < PQntuples(rows))
        next = g_uri_escape_string(db_text(rows, count - 1, 1), NULL, FALSE);
    json_put_text(out, "next", next);
}

PGresult *page_query(struct db *db, const char *sql, bool by_index, struct error *err)
{
    static const char settings[] = "SET LOCAL enable_seqscan = off; SET LOCAL enable_mergejoin = "
                                   "off; SET LOCAL enable_material = off;"
                                   "SET LOCAL max_parallel_workers_per_gather = 0;";
    g_autofree char *script = g_strconcat(by_index ? settings : "", sql, NULL);
    g_autoptr(PGresult) rows = db_begin(db, err) ? db_query(db, err, script) : NULL;
    db_rollback(db);
    return g_steal_pointer(&rows);
}

bool page_confirm(struct db *db, const char *query, const char *column, int64_t most,
                  char **condition, struct error *err)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT count(*), array_agg(name) FROM (%s LIMIT %s) chosen (name)", query,
                        number_text(most + 1).text);
    g_autoptr(PGresult) chosen = page_query(db, sql, false, err);
    if (!chosen)
        return false;
    if (db_number(chosen, 0, 0) == 0) {
        error_set(err, ERROR_FAILED, "nothing matches, so nothing was changed");
        return FAIL_HINT(err, "it may have been dealt with meanwhile; load the list again");
    }
    if (db_number(chosen, 0, 0) > most) {
        error_set(err, ERROR_FAILED, "more match than the %s confirmed, so nothing was changed",
                  number_text(most).text);
        return FAIL_HINT(err, "count them again, and confirm that number");
    }
    g_autofree char *names = sql_literal(db_text(chosen, 0, 1));
    g_autofree char *before = *condition;
    /* The server hashes a subquery, whereas it may search an array anew for each row. */
    *condition = g_strdup_printf("%s AND %s IN (SELECT unnest(%s::text[]))", before, column, names);
    return true;
}
