#include "inbox/process/look.h"

#include "base/clock.h"
#include "base/text.h"
#include "db/sql.h"
#include "inbox/process/plan.h"

enum {
    /* In a backlog, a lane that is among the oldest gives up to this many times its share, because
     * finding a lane costs more than taking its next row. */
    BACKLOG_DEPTH = 8,
};

static int count_wanted(const struct search *search, const struct claiming *claiming)
{
    int most = MAX(claiming->room.workers, 0) * PLAN_MAX_BATCH;
    for (const struct route *route = claiming->routes->all; route->handler; route++) {
        if (route->is_remote)
            most += route_room(route, false, claiming->now_ms);
    }
    return search_wanted(search, most);
}

static void add_claims(struct search_result *result, const struct claiming *claiming)
{
    result->has_more |= claiming->has_news;
    result->first_sequence = INT64_MAX;
    for (guint i = 0; i < claiming->jobs->len; i++) {
        const struct job *job = claiming->jobs->pdata[i];
        result->rows += (int)job->items->len;
        result->lanes += job->lane_count;
        result->first_sequence = MIN(result->first_sequence, job_item(job, 0)->sequence);
        result->took_retries |= job->has_retries;
    }
}

/* `found` starts with the lanes and their counts. */
static bool claim_found(struct claiming *claiming, const PGresult *found, int most,
                        struct search_result *result, struct error *err)
{
    struct hints hints = {db_text(found, 0, 0), db_text(found, 0, 1), result->depth, most};
    if (hints.lanes && !claim_rows(claiming, hints, err))
        return false;
    add_claims(result, claiming);
    return true;
}

static int64_t optional_ms(const PGresult *row, int column)
{
    return db_text(row, 0, column) ? db_number(row, 0, column) : -1;
}

static bool look_at_rows(const struct search *search, struct claiming *claiming,
                         struct search_result *result, struct error *err)
{
    const struct routes *routes = claiming->routes;
    g_autoptr(GString) unwanted =
        routes_unwanted_types(routes, claiming->room, false, claiming->now_ms);
    g_autoptr(GString) unwanted_retries =
        routes_unwanted_types(routes, claiming->room, true, claiming->now_ms);
    g_autofree char *sql = inbox_call(claiming->inbox, "inbox_find_oldest", "$1, $2, $3, $4, $5");
    g_autoptr(PGresult) found =
        db_query(claiming->db, err, sql, claiming->inbox->relay_slot,
                 number_text(count_wanted(search, claiming)).text, unwanted->str,
                 claiming->takes_retries ? unwanted_retries->str : NULL,
                 number_text(search_look_from(search)).text);
    if (!found)
        return false;
    result->query_ms = clock_ms() - claiming->now_ms;
    result->is_crowded = db_bool(found, 0, 2);
    result->next_retry_ms = optional_ms(found, 3);
    result->any_claim = db_number(found, 0, 4) > 0;
    /* A remote handler takes one row of a lane at a time. */
    if (!result->is_crowded || routes->any_remote)
        return claim_found(claiming, found, G_MAXINT, result, err);
    result->depth = BACKLOG_DEPTH;
    return claim_found(claiming, found, MAX(claiming->room.workers, 0) * PLAN_MAX_BATCH, result,
                       err);
}

static bool look_at_tasks(struct search *search, struct claiming *claiming,
                          struct search_result *result, struct error *err)
{
    if (!claim_tasks(claiming, count_wanted(search, claiming), err))
        return false;
    add_claims(result, claiming);
    result->has_more |= result->rows > 0;
    int64_t asked_ms = clock_ms();
    g_autoptr(PGresult) prospects = db_query(
        claiming->db, err, "SELECT * FROM walpost.inbox_task_prospects($1, $2, $3, $4, $5)",
        claiming->inbox->name, claiming->inbox->relay_slot, claiming->routes->names->str,
        number_text(asked_ms - claiming->now_ms + 1).text,
        number_text(search_outcomes_from(search, asked_ms)).text);
    if (!prospects)
        return false;
    claiming->first_outcome = db_number(prospects, 0, 0);
    search_found_outcome(search, claiming->first_outcome, asked_ms, clock_ms());
    result->next_retry_ms = optional_ms(prospects, 1);
    result->any_claim = db_number(prospects, 0, 2) > 0;
    return true;
}

static bool walk(struct search *search, struct claiming *claiming, struct error *err)
{
    int64_t started_ms = clock_ms();
    g_autoptr(GString) unwanted =
        routes_unwanted_types(claiming->routes, claiming->room, false, claiming->now_ms);
    g_autoptr(GString) left = routes_left_types(claiming->routes);
    g_autofree char *sql = inbox_call(claiming->inbox, "inbox_walk_lanes", "$1, $2, $3, $4, $5");
    g_autoptr(PGresult) found =
        db_query(claiming->db, err, sql, claiming->inbox->relay_slot,
                 number_text(count_wanted(search, claiming)).text, unwanted->str, left->str,
                 number_text(search->walk_from).text);
    if (!found)
        return false;
    struct search_result result = {.query_ms = clock_ms() - started_ms,
                                   .depth = 1,
                                   .walk_goes_on = db_text(found, 0, 2) != NULL,
                                   .walk_from = db_number(found, 0, 2)};
    claiming->takes_retries = false;
    if (!claim_found(claiming, found, G_MAXINT, &result, err))
        return false;
    search_walked(search, &result, clock_ms());
    return true;
}

bool look_for_work(struct search *search, struct claiming *claiming, struct error *err)
{
    bool uses_tasks = claiming->routes->registry->uses_tasks;
    /* The walk follows each look that found nothing, so that wake-ups cannot starve it. */
    if (search->look_ms <= claiming->now_ms) {
        struct search_result result = {.depth = 1};
        claiming->takes_retries = !search->skips_retries;
        if (uses_tasks ? !look_at_tasks(search, claiming, &result, err)
                       : !look_at_rows(search, claiming, &result, err))
            return false;
        if (!search_looked(search, &result, clock_ms()))
            return true;
    }
    if (!search_start_stretch(search, clock_ms()))
        return true;
    return walk(search, claiming, err);
}
