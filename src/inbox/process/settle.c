#include "inbox/process/settle.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "db/array.h"
#include "db/sql.h"

enum {
    RETRY_LOG_GAP_MS = 100,
    MOST_OUTCOMES = 5000,
};

bool settle_release(struct db *db, struct job *const *jobs, size_t count, bool *held,
                    struct error *err)
{
    g_autoptr(GString) claims = g_string_new("{}");
    for (size_t i = 0; i < count; i++) {
        sql_array_add(claims, slice_of(jobs[i]->claim));
        held[i] = false;
    }
    g_autoptr(PGresult) released =
        db_query(db, err,
                 "DELETE FROM walpost.inbox_claim WHERE id = ANY ($1::uuid[])"
                 " RETURNING array_position($1, id)",
                 claims->str);
    for (int row = 0; released && row < PQntuples(released); row++)
        held[db_number(released, row, 0) - 1] = true;
    return released != NULL;
}

static bool settle_outbox(struct db *db, const struct tables *tables, const PGresult *finished,
                          struct error *err)
{
    return !tables->outbox || outbox_marks_apply(tables->outbox, db, finished, err);
}

static bool is_retry(enum fate fate)
{
    return fate == FATE_RETRY || fate == FATE_POSTPONED || fate == FATE_THROTTLED;
}

/* The parameters of inbox_record_rows() and inbox_record_tasks(). */
enum {
    DONE,
    SKIPPED,
    OTHERS,
    FATES,
    ERRORS,
    DELAYS,
    HANDLERS,
    DURATIONS,
    REPLIES,
    ARRAY_COUNT
};
#define PARAMETERS "$1, $2, $3, $4, $5, $6, $7, $8, $9"

static void add_item(GString *const *arrays, const struct job *job, const struct item *item)
{
    if (item->fate == FATE_NONE)
        return;
    if (item->fate == FATE_DONE || item->fate == FATE_SKIPPED) {
        array_add_uuid(arrays[item->fate == FATE_DONE ? DONE : SKIPPED], item->id);
        return;
    }
    const char *reply = job->delivery.verdict.reply;
    array_add_uuid(arrays[OTHERS], item->id);
    array_add(arrays[FATES], slice_of(fate_name(item->fate)));
    array_add(arrays[ERRORS], slice_of(item->error));
    array_add_optional(arrays[DELAYS], is_retry(item->fate) ? item->delay_ms : -1);
    array_add(arrays[HANDLERS], slice_of(item->route->handler ? item->route->handler->name : NULL));
    array_add_number(arrays[DURATIONS], job->cost_us / 1000);
    array_add(arrays[REPLIES], slice_of(*reply ? reply : NULL));
}

/* Records those of the jobs whose items are tasks, or else those whose items are rows. */
static bool record_jobs(struct db *db, const struct tables *tables, struct job *const *jobs,
                        size_t count, bool of_tasks, struct error *err)
{
    static const Oid types[ARRAY_COUNT] = {TYPE_UUID, TYPE_UUID, TYPE_UUID, TYPE_TEXT, TYPE_TEXT,
                                           TYPE_INT8, TYPE_TEXT, TYPE_INT8, TYPE_TEXT};
    GString *arrays[ARRAY_COUNT];
    for (int i = 0; i < ARRAY_COUNT; i++)
        arrays[i] = array_new(types[i]);
    for (size_t i = 0; i < count; i++) {
        for (guint n = 0; jobs[i]->has_tasks == of_tasks && n < jobs[i]->items->len; n++)
            add_item(arrays, jobs[i], job_item(jobs[i], n));
    }
    g_autofree char *sql =
        of_tasks ? inbox_call(tables->inbox, "inbox_record_tasks", PARAMETERS)
                 : inbox_call(tables->inbox, "inbox_record_rows",
                              tables->outbox ? PARAMETERS ", true" : PARAMETERS ", false");
    g_autoptr(PGresult) finished = array_query(db, sql, arrays, ARRAY_COUNT, err);
    for (int i = 0; i < ARRAY_COUNT; i++)
        g_string_free(arrays[i], TRUE);
    if (!finished)
        return FAIL_PREFIX(err, "could not mark rows of %s", tables->inbox->name);
    return of_tasks || settle_outbox(db, tables, finished, err);
}

bool settle_record(struct db *db, const struct tables *tables, struct job *const *jobs,
                   size_t count, struct error *err)
{
    size_t with_tasks = 0;
    for (size_t i = 0; i < count; i++)
        with_tasks += jobs[i]->has_tasks;
    if (with_tasks < count && !record_jobs(db, tables, jobs, count, false, err))
        return false;
    return with_tasks == 0 || record_jobs(db, tables, jobs, count, true, err);
}

bool settle_stored(struct db *db, const struct tables *tables, const struct job *job,
                   struct error *err)
{
    struct job rest = *job;
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct item));
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    for (guint i = 0; i < job->items->len; i++) {
        if (job_item(job, i)->fate == FATE_DONE)
            continue;
        g_array_append_vals(items, job_item(job, i), 1);
        array_add_uuid(tokens, job_item(job, i)->token);
    }
    if (items->len == 0)
        return true;
    rest.items = items;
    g_autofree char *sql = inbox_call(tables->inbox, "inbox_unmark_rows", "$1");
    return db_discard(array_query(db, sql, &tokens, 1, err)) &&
           settle_record(db, tables, (struct job *[]){&rest}, 1, err);
}

static void log_fate(const struct item *item)
{
    struct route *route = item->route;
    char token[UUID_STR_LEN];
    uuid_unparse_lower(item->token, token);
    g_autofree char *withheld =
        g_strdup_printf("SQLSTATE %s, whose text is in the event's last error", item->sqlstate);
    const char *why = *item->sqlstate ? withheld : item->error;
    if (item->fate == FATE_PARKED) {
        log_error("event %s is dead: %s", token, why ? why : "its worker died on its last attempt");
    } else if (item->fate == FATE_DEAD) {
        log_error("event %s is dead after attempt %s of handler \"%s\": %s", token,
                  number_text(item->attempts + 1).text, route->handler->name, why);
    } else {
        bool quiet = clock_ms() < route->quiet_until_ms;
        if (!quiet)
            route->quiet_until_ms = clock_ms() + RETRY_LOG_GAP_MS;
        log_write(quiet ? LOG_DEBUG : LOG_WARNING,
                  "handler \"%s\" failed on event %s, attempt %s, retrying in %s%s: %s",
                  route->handler->name, token, number_text(item->attempts + 1).text,
                  duration_text(item->delay_ms).text,
                  item->fate == FATE_RETRY ? "" : " at no charge", why);
    }
}

static void report_item(const struct routes *routes, const struct item *item, int64_t cost_us,
                        int64_t count)
{
    const struct route *route = item->route;
    if (!route->outcomes[item->fate])
        return;
    metric_add(route->outcomes[item->fate], count);
    if (route->durations && item->fate != FATE_PARKED)
        metric_observe(route->durations, cost_us, count);
    if (item->fate == FATE_DEAD || item->fate == FATE_PARKED)
        ++*routes->died;
    if (item->fate != FATE_DONE && item->fate != FATE_SKIPPED)
        log_fate(item);
}

void settle_report(const struct routes *routes, const struct job *job)
{
    for (guint i = 0; i < job->items->len; i++)
        report_item(routes, job_item(job, i), job->cost_us, 1);
}

/* The columns of inbox_take_outcomes() after those that settle_outbox() reads. */
enum {
    TAKEN_TOKEN = 3,
    TAKEN_HANDLER,
    TAKEN_FATE,
    TAKEN_ATTEMPT,
    TAKEN_DURATION_US,
    TAKEN_DELAY_MS,
    TAKEN_EVENTS,
};

static void report_attempt(const struct routes *routes, const PGresult *taken, int row)
{
    const char *handler = db_text(taken, row, TAKEN_HANDLER);
    struct item item = {.route = handler ? routes_named(routes, handler) : NULL,
                        .attempts = db_number(taken, row, TAKEN_ATTEMPT) - 1,
                        .error = (char[]){"its worker's reason is in the event's last error"},
                        .delay_ms = db_number(taken, row, TAKEN_DELAY_MS)};
    if (!item.route || uuid_parse(db_text(taken, row, TAKEN_TOKEN), item.token) != 0)
        return;
    for (enum fate fate = 0; fate < FATE_COUNT; fate++) {
        if (g_strcmp0(fate_name(fate), db_text(taken, row, TAKEN_FATE)) == 0)
            item.fate = fate;
    }
    report_item(routes, &item, db_number(taken, row, TAKEN_DURATION_US),
                db_number(taken, row, TAKEN_EVENTS));
}

bool settle_outcomes(struct db *db, const struct tables *tables, const struct routes *routes,
                     struct job *job, struct error *err)
{
    g_autofree char *sql = inbox_call(tables->inbox, "inbox_take_outcomes", "$1, $2, $3, $4");
    g_autoptr(PGresult) taken =
        db_query(db, err, sql, tables->inbox->relay_slot, routes->names->str,
                 number_text(job->first_outcome).text, number_text(MOST_OUTCOMES).text);
    if (!taken || !settle_outbox(db, tables, taken, err) || !db_commit(db, err))
        return FAIL_PREFIX(err, "could not follow up the tasks of %s", tables->inbox->name);
    for (int row = 0; row < PQntuples(taken); row++)
        report_attempt(routes, taken, row);
    job->took_all = PQntuples(taken) < MOST_OUTCOMES;
    return true;
}
