#include "ops/dead/browse.h"

#include "base/json.h"
#include "db/sql.h"
#include "ops/dead/query.h"

#define MOST_GROUPED "10000"
#define MOST_GROUPS "100"

/* A cause is the first line of a reason without the words that differ from one event to the next:
 * those with a digit or an @, other than a receiver's status. */
#define LINE "split_part(left(reason, 300), E'\\n', 1)"
#define LETTER "[^ \"(),:=]"
#define VARYING_WORD LETTER "*[0-9@]" LETTER "*"
#define BEFORE_STATUS "HTTP |answered: "
#define CAUSE                                                                                      \
    "regexp_replace(" LINE ", '(?<!" LETTER "|" BEFORE_STATUS ")" VARYING_WORD "', '*', 'g')"
/* It tells the same causes apart, and takes a tenth of the time without looking behind. */
#define CAUSE_PARTS                                                                                \
    "regexp_replace(" LINE ", '" VARYING_WORD "', '*', 'g'), substring(" LINE                      \
    " FROM '(?:" BEFORE_STATUS ")[0-9]+')"

/* Even a hash of the cause would let a guess at it be checked. */
static const char *group_of(bool hides_errors)
{
    if (hides_errors)
        return "md5(ROW(side, handler, type)::text)";
    return "md5(ROW(side, handler, " CAUSE_PARTS ")::text)";
}

void letters_narrow_to_refs(struct letters *letters, char *const *refs)
{
    g_autoptr(GString) array = g_string_new("{}");
    for (; *refs; refs++)
        sql_array_add(array, slice_of(*refs));
    g_autofree char *literal = sql_literal(array->str);
    letters_narrow(letters, g_strdup_printf("ref IN (SELECT unnest(%s::text[]))", literal));
}

void letters_narrow_to_group(struct letters *letters, const char *group, bool hides_errors)
{
    g_autofree char *literal = sql_literal(group);
    letters_narrow(letters, g_strdup_printf("%s = %s", group_of(hides_errors), literal));
}

bool letters_put_page(struct letters *letters, const struct page *page, bool hides_errors,
                      GString *out, struct error *err)
{
    struct page_start start;
    if (!page_start_of(page, &start, err))
        return false;
    g_autofree char *follows = start.condition;
    g_autoptr(GString) rest = g_string_new("AND ");
    page_append_order(g_string_append(rest, follows), page, "at");
    g_autofree char *newest = letters_newest(
        letters, "ref, id, side, outbox, handler, topic, type, key, attempts, at, reason, number",
        rest->str);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql,
                    "SELECT (SELECT row_to_json(shown) FROM (SELECT ref, id, side, outbox AS table,"
                    " handler, topic, type, key, attempts, at AS dead_at, %s AS error) shown),"
                    " " PAGE_CURSOR " FROM %s",
                    hides_errors ? "NULL" : "left(reason, 1000)", newest);
    page_append_order(sql, page, "at");
    g_autoptr(PGresult) rows = page_query(letters->db, sql->str, true, err);
    if (rows)
        page_put(out, "letters", page, rows);
    return rows != NULL;
}

bool letters_put_groups(struct letters *letters, bool hides_errors, GString *out, struct error *err)
{
    g_autofree char *newest = letters_newest(letters, "side, handler, type, reason, at",
                                             "ORDER BY at DESC LIMIT " MOST_GROUPED);
    /* Letters mostly share their whole reason, so the costly pattern runs on few. */
    g_autofree char *sql = g_strdup_printf(
        "WITH alike AS (SELECT side, handler, type, reason, count(*), min(at), max(at)"
        " FROM (SELECT * FROM %s ORDER BY at DESC LIMIT " MOST_GROUPED
        ") newest GROUP BY 1, 2, 3, 4),"
        " groups AS (SELECT %s AS group, min(reason) AS reason, side, handler,"
        " CASE WHEN count(DISTINCT type) = 1 THEN min(type) END AS type, sum(count) AS count,"
        " min(min) AS first_at, max(max) AS last_at FROM alike GROUP BY 1, side, handler)"
        " SELECT coalesce(json_agg(shown), '[]'), (SELECT sum(count) FROM alike),"
        " (SELECT sum(count) >= " MOST_GROUPED " FROM alike)"
        " FROM (SELECT groups.group, %s AS cause, side, handler, type, count, first_at, last_at"
        " FROM groups ORDER BY count DESC, last_at DESC LIMIT " MOST_GROUPS ") shown",
        newest, group_of(hides_errors), hides_errors ? "NULL" : CAUSE);
    g_autoptr(PGresult) row = page_query(letters->db, sql, true, err);
    if (!row)
        return false;
    json_put_raw(out, "groups", db_slice(row, 0, 0));
    json_put_number(out, "total", db_number(row, 0, 1));
    json_put_bool(out, "complete", !db_bool(row, 0, 2));
    return true;
}

bool letters_put_count(struct letters *letters, GString *out, struct error *err)
{
    g_autofree char *sql = letters_query(
        letters, LETTERS_ALL, "count(*), to_json(coalesce(max(dead_at) + '1 us', now()))");
    g_autoptr(PGresult) row = page_query(letters->db, sql, true, err);
    if (!row)
        return false;
    json_put_number(out, "count", db_number(row, 0, 0));
    json_put_raw(out, "before", db_slice(row, 0, 1));
    return true;
}

bool letters_confirm(struct letters *letters, int64_t most, struct error *err)
{
    g_autofree char *refs = letters_query(letters, LETTERS_ALL, "ref");
    return page_confirm(letters->db, refs, "ref", most, &letters->condition, err);
}
