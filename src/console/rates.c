#include "console/rates.h"

#include "base/clock.h"

#include <math.h>

/* The totals grow in steps, which a shorter time would show as a jagged line. */
enum {
    WINDOW_MS = 10000
};

struct reading {
    int64_t at_ms;
    double totals[];
};

static bool read_inbox(struct db *db, const struct status *status, double *totals,
                       struct error *err)
{
    g_autoptr(PGresult) rows = db_query(
        db, err,
        "SELECT (SELECT sum(pg_stat_get_tuples_inserted(relid)) FROM (SELECT $1::text::regclass"
        " UNION SELECT relid FROM pg_partition_tree($1::text::regclass)) tables(relid)),"
        " handler, done, failed"
        " FROM (VALUES (1)) one LEFT JOIN walpost.inbox_handler_state ON inbox = $1",
        status->inbox->table);
    if (!rows)
        return false;
    totals[RATE_RECEIVED] = (double)db_number(rows, 0, 0);
    const GPtrArray *handlers = status->config->handlers;
    for (guint i = 0; i < handlers->len; i++) {
        const struct handler_config *handler = handlers->pdata[i];
        totals[RATE_DONE(i)] = totals[RATE_FAILED(i)] = 0;
        for (int row = 0; row < PQntuples(rows); row++) {
            if (g_strcmp0(db_text(rows, row, 1), handler->name) != 0)
                continue;
            totals[RATE_DONE(i)] = (double)db_number(rows, row, 2);
            totals[RATE_FAILED(i)] = (double)db_number(rows, row, 3);
        }
    }
    return true;
}

double *rates_read(struct db *db, const struct status *status, GQueue *readings, struct error *err)
{
    size_t count = RATE_DONE(status->config->handlers->len);
    g_autofree struct reading *fresh = g_malloc(sizeof *fresh + count * sizeof(double));
    fresh->at_ms = clock_ms();
    for (size_t i = 0; i < count; i++)
        fresh->totals[i] = NAN;
    if (status->relay)
        fresh->totals[RATE_PUBLISHED] = (double)status->relay->state.published;
    if (status->inbox && !status->inbox->locked && !read_inbox(db, status, fresh->totals, err))
        return NULL;
    const struct reading *now = fresh;
    g_queue_push_tail(readings, g_steal_pointer(&fresh));
    for (const struct reading *second;
         (second = g_queue_peek_nth(readings, 1)) && now->at_ms - second->at_ms >= WINDOW_MS;)
        g_free(g_queue_pop_head(readings));

    const struct reading *then = g_queue_peek_head(readings);
    double *rates = g_new(double, count);
    for (size_t i = 0; i < count; i++) {
        /* A total starts anew with `init` or with the server's statistics. */
        double growth = now->totals[i] - then->totals[i];
        bool is_known = growth >= 0 && now->at_ms > then->at_ms;
        rates[i] = is_known ? growth * 1000 / (double)(now->at_ms - then->at_ms) : NAN;
    }
    return rates;
}
