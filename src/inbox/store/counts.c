#include "inbox/store/counts.h"

#include "db/sql.h"
#include "inbox/store/events.h"

#define FIRST_ROWS " LIMIT " G_STRINGIFY(ROW_COUNT_EXACT_MAX)

static bool add_tasks(struct db *db, const struct inbox *inbox, const char *condition,
                      struct row_count *total, struct error *err)
{
    g_autofree char *is_ours = g_strdup_printf("inbox = %s AND %s", inbox->literal, condition);
    struct row_count tasks;
    if (!row_count_read(db, "walpost.inbox_task", is_ours, &tasks, err))
        return false;
    total->count += tasks.count;
    total->exact &= tasks.exact;
    return true;
}

static bool read_oldest(struct db *db, const struct inbox *inbox, int64_t *oldest_ms,
                        struct error *err)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT extract(epoch FROM now() - min(received_at)) * 1000 FROM ("
                        "(SELECT received_at FROM %1$s WHERE " INBOX_IS_FRESH
                        " ORDER BY sequence LIMIT 1) UNION ALL"
                        " (SELECT received_at FROM %1$s WHERE " INBOX_IS_PENDING
                        " AND retry_at IS NOT NULL" FIRST_ROWS ")) AS old",
                        inbox->name);
    g_autoptr(PGresult) row = db_query(db, err, sql);
    if (!row)
        return false;
    *oldest_ms = MAX(db_number(row, 0, 0), 0);
    return true;
}

bool inbox_count(struct db *db, const struct inbox *inbox, struct inbox_counts *counts,
                 struct error *err)
{
    g_autofree char *is_dead_row =
        g_strdup_printf(INBOX_IS_DEAD " AND NOT EXISTS (SELECT FROM walpost.inbox_task t"
                                      " WHERE t.inbox = %s AND t.token = idempotent_token)",
                        inbox->literal);
    if (!row_count_begin(db, err) ||
        !row_count_read(db, inbox->name, INBOX_IS_PENDING, &counts->backlog, err) ||
        !row_count_read(db, inbox->name, INBOX_IS_SKIPPED, &counts->skipped, err) ||
        !row_count_read(db, inbox->name, INBOX_IS_RETRYING, &counts->retrying, err) ||
        !add_tasks(db, inbox, "retry_at IS NOT NULL", &counts->retrying, err) ||
        !row_count_read(db, inbox->name, is_dead_row, &counts->dead, err) ||
        !add_tasks(db, inbox, "state = 'dead'", &counts->dead, err) ||
        !read_oldest(db, inbox, &counts->oldest_ms, err))
        return false;
    return db_commit(db, err);
}

static PGresult *read_by_index(struct db *db, const char *sql, struct error *err)
{
    if (!row_count_begin(db, err))
        return NULL;
    g_autoptr(PGresult) rows = db_query(db, err, sql);
    if (!rows || !db_commit(db, err))
        return NULL;
    return g_steal_pointer(&rows);
}

PGresult *inbox_skipped_types(struct db *db, const struct inbox *inbox, struct error *err)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT coalesce(type, ''), count(*) FROM (SELECT type FROM %s WHERE " INBOX_IS_SKIPPED
            FIRST_ROWS ") first GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20",
        inbox->name);
    return read_by_index(db, sql, err);
}

PGresult *inbox_handler_counts(struct db *db, const struct inbox *inbox, struct error *err)
{
    g_autoptr(GString) names = g_string_new("{}");
    const GPtrArray *handlers = inbox->config->handlers;
    for (guint i = 0; i < handlers->len; i++)
        sql_array_add(names, slice_of(((const struct handler_config *)handlers->pdata[i])->name));
    g_autofree char *name_array = sql_literal(names->str);
    g_autofree char *events = inbox_events(inbox);
    g_autofree char *sql = g_strdup_printf(
        "WITH e AS NOT MATERIALIZED (SELECT handler, state, received_at FROM %1$s),"
        " counted AS (SELECT handler, count(*) FILTER (WHERE state = 'pending') AS pending,"
        " count(*) FILTER (WHERE state = 'retrying') AS retrying, count(*) FILTER (WHERE state = "
        "'dead') AS dead,"
        " min(received_at) FILTER (WHERE state <> 'dead') AS oldest FROM ("
        "(SELECT * FROM e WHERE state = 'pending'" FIRST_ROWS ") UNION ALL"
        " (SELECT * FROM e WHERE state = 'retrying'" FIRST_ROWS ") UNION ALL"
        " (SELECT * FROM e WHERE state = 'dead'" FIRST_ROWS ")) first GROUP BY 1)"
        " SELECT name, coalesce(pending, 0), coalesce(retrying, 0), coalesce(dead, 0),"
        " walpost.inbox_count_leased(NULL::%4$s, name),"
        " floor(1000 * extract(epoch FROM now() - oldest)), s.paused_at IS NOT NULL,"
        " greatest(ceil(1000 * extract(epoch FROM s.held_until - now())), 0),"
        " floor(1000 * extract(epoch FROM now() - s.claimed_at))"
        " FROM unnest(%3$s::text[]) WITH ORDINALITY own(name, place) LEFT JOIN counted ON "
        "counted.handler = name"
        " LEFT JOIN walpost.inbox_handler_state s ON s.inbox = %2$s AND s.handler = name ORDER BY "
        "place",
        events, inbox->literal, name_array, inbox->name);
    return read_by_index(db, sql, err);
}

PGresult *inbox_absent_relays(struct db *db, const struct inbox *inbox, struct error *err)
{
    g_autofree char *own = sql_literal(inbox->relay_slot);
    g_autofree char *sql = g_strdup_printf(
        "SELECT relay_slot FROM (SELECT relay_slot FROM %s WHERE " INBOX_IS_PENDING FIRST_ROWS
        ") first"
        " WHERE relay_slot <> coalesce(%s, '')"
        " EXCEPT SELECT relay_slot FROM walpost.inbox_handler WHERE inbox = %s",
        inbox->name, own, inbox->literal);
    return read_by_index(db, sql, err);
}
