#include "inbox/process/search.h"

#include "base/clock.h"
#include "base/text.h"
#include "inbox/process/plan.h"

enum {
    /* Rows do not commit in the order of their numbers, so the search starts this far back. Going
     * further would wade through the index entries of processed rows, which stay until a vacuum. */
    FLOOR_SLACK = 20000,
    /* A look from the very start is followed by a pause in such looks this many times as long. */
    GLANCE_REST = 50,
    LONGEST_GLANCE_REST_MS = 60000,
    LEAST_WANTED = 32,
    MOST_WANTED = 4 * PLAN_MAX_BATCH,
    /* In a backlog, a lane that is among the oldest gives up to this many times its share, because
     * finding a lane costs more than taking its next row. */
    BACKLOG_DEPTH = 8,
    /* A stretch of the walk that finds nothing is followed by a rest this many times as long. */
    WALK_REST = 4,
};

void search_wake(struct search *search)
{
    search->look_ms = 0;
    search->lap_owed = true;
}

void search_poll(struct search *search)
{
    search->glancing |= clock_ms() >= search->glance_ms;
    search_wake(search);
}

void search_restart(struct search *search)
{
    search->floor = 0;
    search_wake(search);
}

void search_job_over(struct search *search, const struct job *job)
{
    search->floor = MIN(search->floor, job_item(job, 0)->sequence);
    search_wake(search);
}

static bool must_walk(const struct search *search)
{
    return search->in_lap || (search->crowded && search->lap_owed);
}

int64_t search_due_ms(const struct search *search)
{
    return must_walk(search) ? MIN(search->look_ms, search->walk_ms) : search->look_ms;
}

bool search_is_idle(const struct search *search)
{
    return search->quiet && search->look_ms > 0 && !must_walk(search);
}

static int count_wanted(const struct search *search, struct room room)
{
    int most = room.workers * PLAN_MAX_BATCH;
    for (const struct route *route = search->routes->all; route->handler; route++)
        most += route->concurrency - route->running;
    return MAX(MIN(search->wanted, most), LEAST_WANTED);
}

/* `advanced` says that the same question would now get another answer. */
static bool claim_hints(struct search *search, struct db *db, struct room room, struct hints hints,
                        GPtrArray *jobs, bool *advanced, struct error *err)
{
    *advanced = false;
    if (hints.lanes &&
        !claim_lanes(db, search->inbox, search->routes, room, hints, jobs, advanced, err))
        return false;
    int rows = 0;
    int lanes = 0;
    for (guint i = 0; i < jobs->len; i++) {
        const struct job *job = jobs->pdata[i];
        rows += (int)job->items->len;
        lanes += job->lane_count;
    }
    if (rows > 0) {
        int used = MAX(lanes, rows / hints.depth);
        search->wanted = CLAMP(2 * used, search->wanted / 2, MOST_WANTED);
        *advanced = true;
    }
    return true;
}

static struct hints hints_of(const PGresult *found)
{
    return (struct hints){db_text(found, 0, 0), db_text(found, 0, 1), 1, G_MAXINT};
}

static PGresult *find_oldest(struct search *search, struct db *db, struct room room,
                             const char *unwanted, struct error *err)
{
    int64_t started_ms = clock_ms();
    int64_t from = search->floor && !search->glancing ? search->floor - FLOOR_SLACK : INT64_MIN;
    g_autofree char *sql = inbox_call(search->inbox, "inbox_oldest", "$1, $2, $3");
    PGresult *found = db_query(db, err, sql, number_text(count_wanted(search, room)).text, unwanted,
                               number_text(from).text);
    if (search->glancing)
        search->glance_ms =
            clock_ms() + MIN(GLANCE_REST * (clock_ms() - started_ms), LONGEST_GLANCE_REST_MS);
    return found;
}

static bool look_at_oldest(struct search *search, struct db *db, struct room room,
                           const char *unwanted, GPtrArray *jobs, struct error *err)
{
    g_autoptr(PGresult) found = find_oldest(search, db, room, unwanted, err);
    if (!found)
        return false;
    search->crowded = db_bool(found, 0, 2);
    struct hints hints = hints_of(found);
    /* A remote handler takes one row of a lane at a time. */
    if (search->crowded && !search->routes->any_remote) {
        hints.depth = BACKLOG_DEPTH;
        hints.most = room.workers * PLAN_MAX_BATCH;
    }
    bool advanced = false;
    if (!claim_hints(search, db, room, hints, jobs, &advanced, err))
        return false;
    /* A glance that has not seen everything may have missed rows below the floor. */
    if (search->glancing && (advanced || search->crowded))
        search->floor = 0;
    search->glancing = false;
    for (guint i = 0; i < jobs->len; i++) {
        int64_t first = job_item(jobs->pdata[i], 0)->sequence;
        search->floor = i == 0 ? first : MIN(search->floor, first);
    }
    int64_t retry_ms = db_text(found, 0, 3) ? db_number(found, 0, 3) : -1;
    search->quiet = jobs->len == 0 && db_number(found, 0, 4) == 0 &&
                    (retry_ms < 0 || retry_ms > search->inbox->config->inbox.poll_interval_ms);
    if (advanced && (search->crowded || jobs->len == 0))
        search->look_ms = 0;
    else
        search->look_ms = retry_ms < 0 ? INT64_MAX : clock_ms() + retry_ms;
    search->in_lap &= search->crowded;
    return true;
}

static bool walk(struct search *search, struct db *db, struct room room, const char *unwanted,
                 GPtrArray *jobs, struct error *err)
{
    if (!search->in_lap) {
        search->lap_owed = false;
        search->walk_from = INT64_MIN;
    }
    int64_t started_ms = clock_ms();
    g_autoptr(GString) left = routes_left_types(search->routes);
    g_autofree char *sql = inbox_call(search->inbox, "inbox_walk", "$1, $2, $3, $4");
    g_autoptr(PGresult) found = db_query(db, err, sql, number_text(count_wanted(search, room)).text,
                                         unwanted, number_text(search->walk_from).text, left->str);
    bool advanced = false;
    if (!found || !claim_hints(search, db, room, hints_of(found), jobs, &advanced, err))
        return false;
    search->in_lap = db_text(found, 0, 2) != NULL;
    search->walk_from = db_number(found, 0, 2);
    search->lap_owed |= advanced;
    search->walk_ms = advanced ? 0 : clock_ms() + WALK_REST * (clock_ms() - started_ms + 1);
    return true;
}

bool search_step(struct search *search, struct db *db, struct room room, GPtrArray *jobs,
                 struct error *err)
{
    g_autoptr(GString) unwanted =
        routes_unwanted_types(search->routes, room.workers > 0, room.bytes > 0);
    /* The walk follows each look that found nothing, so that wake-ups cannot starve it. */
    if (search->look_ms <= clock_ms()) {
        if (!look_at_oldest(search, db, room, unwanted->str, jobs, err))
            return false;
        if (jobs->len > 0 || search->look_ms == 0)
            return true;
    }
    return !must_walk(search) || clock_ms() < search->walk_ms ||
           walk(search, db, room, unwanted->str, jobs, err);
}
