#include "inbox/process/claim.h"

#include "base/clock.h"
#include "base/text.h"
#include "db/array.h"
#include "db/sql.h"
#include "inbox/process/plan.h"
#include "inbox/process/remote_events.h"

#include <inttypes.h>

static int64_t binary_number(const PGresult *rows, int row, int column)
{
    guint64 bytes = 0;
    memcpy(&bytes, PQgetvalue(rows, row, column), sizeof bytes);
    return (int64_t)GUINT64_FROM_BE(bytes);
}

/* The columns that inbox_row_heads() and inbox_task_heads() return, of which the first lacks the
 * last two. */
enum {
    HEAD_LANE,
    HEAD_TOKEN,
    HEAD_SEQUENCE,
    HEAD_TYPE,
    HEAD_ATTEMPTS,
    HEAD_RUN_ALONE,
    HEAD_IS_DUE,
    HEAD_TASK,
    HEAD_HANDLER,
};

static struct head read_head(struct claiming *claiming, const PGresult *rows, int row)
{
    struct head head = {.lane = binary_number(rows, row, HEAD_LANE),
                        .token = (const unsigned char *)PQgetvalue(rows, row, HEAD_TOKEN),
                        .sequence = binary_number(rows, row, HEAD_SEQUENCE),
                        .type = PQgetvalue(rows, row, HEAD_TYPE),
                        .attempts = binary_number(rows, row, HEAD_ATTEMPTS),
                        .run_alone = *PQgetvalue(rows, row, HEAD_RUN_ALONE),
                        .is_retry = !PQgetisnull(rows, row, HEAD_IS_DUE),
                        .is_due = *PQgetvalue(rows, row, HEAD_IS_DUE)};
    if (PQnfields(rows) > HEAD_TASK) {
        head.task = (const unsigned char *)PQgetvalue(rows, row, HEAD_TASK);
        head.route =
            routes_find_task(claiming->routes, PQgetvalue(rows, row, HEAD_HANDLER), head.type);
    } else {
        head.route = routes_find(claiming->routes, head.type, &claiming->has_news);
        head.type++; /* past its sign */
    }
    return head;
}

static bool plan_heads(struct claiming *claiming, const char *sql, const char *const *values,
                       int count, struct error *err)
{
    struct db_statement statement = {sql, count, values, .binary_result = true};
    g_autoptr(PGresult) rows = db_run(claiming->db, &statement, err);
    if (!rows)
        return false;
    if (PQntuples(rows) > 0 && PQgetisnull(rows, 0, HEAD_TOKEN)) {
        claiming->is_outdated = claiming->has_news = true;
        return true;
    }
    struct plan plan = {claiming->now_ms,
                        claiming->room.workers,
                        claiming->room.retry_workers,
                        claiming->takes_retries,
                        claiming->routes->config->inbox.on_unhandled == ON_UNHANDLED_PARK,
                        claiming->jobs};
    for (int row = 0; row < PQntuples(rows); row++) {
        struct head head = read_head(claiming, rows, row);
        if (head.route)
            plan_offer(&plan, &head);
    }
    return true;
}

static int count_starts(const GPtrArray *jobs, const struct route *route)
{
    int count = 0;
    for (guint i = 0; i < jobs->len; i++) {
        const struct job *job = jobs->pdata[i];
        for (guint n = 0; n < job->items->len; n++)
            count += job_item(job, n)->route == route;
    }
    return count;
}

/* Before the jobs are planned this reads what each rate_limit allows, and afterwards it spends
 * that. */
static bool update_rates(struct claiming *claiming, struct error *err)
{
    for (struct route *route = claiming->routes->all; route->handler; route++) {
        if (!route->has_rate || route->is_elsewhere || claiming->now_ms < route->rate_due_ms)
            continue;
        int spent = count_starts(claiming->jobs, route);
        if (spent == 0 && claiming->jobs->len > 0)
            continue;
        struct allowance left;
        if (!registry_spend_rate(claiming->db, claiming->inbox, route->handler, spent, &left, err))
            return false;
        route->allowance = left.available;
        if (left.available == 0) {
            route->rate_due_ms = clock_ms() + MAX(left.wait_ms, 1);
            claiming->has_news = true;
        }
    }
    return true;
}

static int by_sequence(const void *a, const void *b)
{
    int64_t first = ((const struct item *)a)->sequence;
    int64_t second = ((const struct item *)b)->sequence;
    return (first > second) - (first < second);
}

static bool insert_claims(struct db *db, const struct inbox *inbox, const GPtrArray *jobs,
                          struct error *err)
{
    /* Each claim takes the tokens and lanes from its `first` to its `last`. */
    g_autoptr(GString) ids = array_new(TYPE_TEXT);
    g_autoptr(GString) firsts = array_new(TYPE_INT8);
    g_autoptr(GString) lasts = array_new(TYPE_INT8);
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    g_autoptr(GString) lanes = array_new(TYPE_INT8);
    int64_t count = 0;
    for (guint i = 0; i < jobs->len; i++) {
        struct job *job = jobs->pdata[i];
        g_array_sort(job->items, by_sequence);
        array_add(ids, slice_of(job->claim));
        array_add_number(firsts, count + 1);
        count += job->items->len;
        array_add_number(lasts, count);
        for (guint n = 0; n < job->items->len; n++) {
            array_add_uuid(tokens, job_item(job, n)->id);
            array_add_number(lanes, job_item(job, n)->lane);
        }
    }
    g_autofree char *sql = g_strdup_printf(
        "INSERT INTO walpost.inbox_claim (id, inbox, tokens, lanes, expires_at, has_tasks)"
        " SELECT id::uuid, %s, ($4::uuid[])[first:last],"
        " ARRAY(SELECT DISTINCT unnest(($5::bigint[])[first:last])),"
        " clock_timestamp() + %" PRId64 " * interval '1 ms', %s"
        " FROM unnest($1::text[], $2::bigint[], $3::bigint[]) claim(id, first, last)",
        inbox->literal, inbox->config->inbox.lease_ms,
        ((const struct job *)jobs->pdata[0])->has_tasks ? "true" : "false");
    return db_discard(
        array_query(db, sql, (GString *[]){ids, firsts, lasts, tokens, lanes}, 5, err));
}

static bool begin_claim(struct claiming *claiming, struct error *err)
{
    /* The lock has a statement of its own, so that the next sees the claims of whoever had it
     * before. */
    struct db *db = claiming->db;
    if (!db_begin(db, err) ||
        !db_exec(db, err, "SELECT walpost.inbox_lock($1)", claiming->inbox->name))
        return false;
    return update_rates(claiming, err);
}

static bool commit_claim(struct claiming *claiming, struct error *err)
{
    struct db *db = claiming->db;
    if (!remote_events_read(db, claiming->inbox, claiming->room.bytes, claiming->jobs, err))
        return false;
    if (claiming->jobs->len > 0 &&
        (!update_rates(claiming, err) || !insert_claims(db, claiming->inbox, claiming->jobs, err)))
        return false;
    return db_commit(db, err);
}

static bool fail_claim(struct claiming *claiming, struct error *err)
{
    while (claiming->jobs->len > 0)
        plan_drop_job(claiming->jobs, claiming->jobs->len - 1);
    return FAIL_PREFIX(err, "could not claim rows of %s", claiming->inbox->name);
}

bool claim_rows(struct claiming *claiming, struct hints hints, struct error *err)
{
    g_autoptr(GString) left = routes_left_types(claiming->routes);
    g_autofree char *sql =
        inbox_call(claiming->inbox, "inbox_row_heads", "$1, $2, $3, $4, $5, $6, $7");
    struct number_text version = number_text(claiming->routes->registry->version);
    struct number_text depth = number_text(hints.depth);
    struct number_text most = number_text(hints.most);
    const char *values[] = {claiming->inbox->relay_slot,
                            version.text,
                            hints.lanes,
                            hints.counts,
                            depth.text,
                            most.text,
                            left->str};
    if (!begin_claim(claiming, err) ||
        !plan_heads(claiming, sql, values, G_N_ELEMENTS(values), err) ||
        !commit_claim(claiming, err))
        return fail_claim(claiming, err);
    return true;
}

static bool advance_tasks(struct claiming *claiming, struct error *err)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT walpost.inbox_advance(NULL::%1$s, NOT walpost.inbox_offer_rows(NULL::%1$s))",
        claiming->inbox->name);
    if (!db_use_application_path(claiming->db, err))
        return false;
    g_autoptr(PGresult) has_more = db_query(claiming->db, err, sql);
    if (!has_more)
        return false;
    claiming->has_news |= db_bool(has_more, 0, 0);
    return db_use_own_path(claiming->db, err);
}

static bool plan_tasks(struct claiming *claiming, int wanted, struct error *err)
{
    const struct routes *routes = claiming->routes;
    g_autoptr(GString) names = g_string_new("{}");
    g_autoptr(GString) fresh = g_string_new("{}");
    g_autoptr(GString) retries = g_string_new("{}");
    g_autoptr(GString) depths = g_string_new("{}");
    for (size_t i = 0; i < routes->count; i++) {
        const struct route *route = &routes->all[(i + claiming->turn) % routes->count];
        int most = route->has_rate ? MIN(wanted, route->allowance) : wanted;
        int room = MIN(most, routes_room(route, claiming->room, false, claiming->now_ms));
        int retry_room = MIN(most, routes_room(route, claiming->room, true, claiming->now_ms));
        if (room == 0)
            continue;
        sql_array_add(names, slice_of(route->handler ? route->handler->name : ""));
        sql_array_add(fresh, slice_of(number_text(room).text));
        sql_array_add(retries,
                      slice_of(number_text(claiming->takes_retries ? retry_room : 0).text));
        sql_array_add(depths, slice_of(number_text(route->is_remote ? 1 : PLAN_MAX_BATCH).text));
    }
    g_autofree char *sql =
        inbox_call(claiming->inbox, "inbox_task_heads", "$1, $2, $3, $4, $5, $6, $7");
    struct number_text version = number_text(routes->registry->version);
    const char *values[] = {claiming->inbox->relay_slot,
                            version.text,
                            routes->config_id,
                            names->str,
                            fresh->str,
                            retries->str,
                            depths->str};
    return plan_heads(claiming, sql, values, G_N_ELEMENTS(values), err);
}

bool claim_tasks(struct claiming *claiming, int wanted, struct error *err)
{
    if (!begin_claim(claiming, err) || !advance_tasks(claiming, err) ||
        !plan_tasks(claiming, wanted, err) || !commit_claim(claiming, err))
        return fail_claim(claiming, err);
    return true;
}

bool claim_renew(struct db *db, const struct inbox *inbox, GHashTable *held, const GString *lost,
                 bool *released, struct error *err)
{
    g_autoptr(GString) claims = g_string_new("{}");
    GHashTableIter each;
    g_hash_table_iter_init(&each, held);
    for (void *job; g_hash_table_iter_next(&each, &job, NULL);)
        sql_array_add(claims, slice_of(((struct job *)job)->claim));
    g_autofree char *sql = inbox_call(inbox, "inbox_renew_claims", "$1, $2, $3");
    g_autoptr(PGresult) ready = NULL;
    if (db_begin(db, err) && db_use_application_path(db, err))
        ready = db_query(db, err, sql, claims->str, lost->str,
                         number_text(inbox->config->inbox.lease_ms).text);
    if (!ready || !db_commit(db, err))
        return FAIL_PREFIX(err, "could not renew the leases on %s", inbox->name);
    *released = db_number(ready, 0, 0) > 0;
    return true;
}
