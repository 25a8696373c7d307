#include "inbox/process/batch.h"

#include "base/clock.h"
#include "db/array.h"
#include "db/sql.h"

#include <inttypes.h>

/* A batch holds many keys, so it is kept short. An event that breaks one of these limits has not
 * failed: it runs again alone, under its handler's own timeout. */
enum {
    BUDGET_MS = 100, /* no further event is started after this */
    CANCEL_MS = 700,
    LOCK_WAIT_MS = 250,
    MAX_PASSES = 32, /* each may leave a subtransaction, of which the server caches 64 */
    TURNS_MS = 60000,
};

/* Batches whose handlers write the same rows would deadlock all the time, so after such a clash
 * they take turns for a while. */
static _Atomic int64_t turns_until_ms;

struct batch {
    struct db *db;
    const struct tables *tables;
    const struct routes *routes;
    struct job *job;
    GPtrArray *waiting; /* of struct item, in order */
    int64_t timeout_ms;
};

static bool is_alone(const struct batch *batch)
{
    return batch->job->items->len == 1;
}

static void gather(struct batch *batch)
{
    batch->timeout_ms = is_alone(batch) ? G_MAXINT : CANCEL_MS;
    for (guint i = 0; i < batch->job->items->len; i++) {
        struct item *item = job_item(batch->job, i);
        if (item->fate != FATE_NONE)
            continue;
        g_ptr_array_add(batch->waiting, item);
        batch->timeout_ms = MIN(batch->timeout_ms, item->route->handler->timeout_ms);
    }
}

/* Calls the handlers of the first `count` waiting events. They see the database's own time zone and
 * date style, as the application does. */
static PGresult *call(const struct batch *batch, guint count, int budget_ms, struct error *err)
{
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    g_autoptr(GString) numbers = array_new(TYPE_INT8);
    for (guint i = 0; i < count; i++) {
        const struct item *item = batch->waiting->pdata[i];
        array_add_uuid(tokens, item->token);
        array_add_number(numbers, item->route->number);
    }
    g_autofree char *settings =
        g_strdup_printf("SET LOCAL statement_timeout = %" PRId64 "; SET LOCAL lock_timeout = %d;"
                        "SET LOCAL TimeZone TO DEFAULT; SET LOCAL DateStyle TO DEFAULT",
                        batch->timeout_ms, is_alone(batch) ? 0 : LOCK_WAIT_MS);
    g_autofree char *functions = sql_literal(batch->routes->functions->str);
    g_autofree char *sql = g_strdup_printf(
        "SELECT *, set_config('statement_timeout', '30s', true),"
        " set_config('lock_timeout', '5s', true) FROM walpost.inbox_run(%s, $1, $2, %s, %d)",
        batch->tables->inbox->literal, functions, budget_ms);
    return db_exec(batch->db, err, settings)
               ? array_query(batch->db, sql, (GString *[]){tokens, numbers}, 2, err)
               : NULL;
}

static void blame(const struct batch *batch, struct item *item, const char *code, const char *text)
{
    bool clashed = g_str_has_prefix(code, "40") || strcmp(code, "55P03") == 0;
    if (!is_alone(batch) && (clashed || strcmp(code, "57014") == 0)) {
        if (clashed)
            turns_until_ms = clock_ms() + TURNS_MS;
        item_decide(item, FATE_ALONE, NULL);
        return;
    }
    g_autofree char *why = g_strdup_printf("%s (SQLSTATE %s)", text, code);
    item_fail(item, &batch->routes->config->inbox, why, 0);
    item->error_quotes_data = g_str_has_prefix(code, "22");
}

static void drop_lane(GPtrArray *waiting, int64_t lane)
{
    guint kept = 0;
    for (guint i = 0; i < waiting->len; i++) {
        if (((struct item *)waiting->pdata[i])->lane != lane)
            waiting->pdata[kept++] = waiting->pdata[i];
    }
    g_ptr_array_set_size(waiting, (int)kept);
}

/* Runs the waiting events up to the first that fails. Its error undoes those before it too, so they
 * run once more. */
static bool run_pass(struct batch *batch, struct error *err)
{
    g_autoptr(PGresult) failure = NULL;
    guint count = batch->waiting->len;
    while (count > 0) {
        int64_t started_us = g_get_monotonic_time();
        g_autoptr(PGresult) result = call(batch, count, failure ? CANCEL_MS : BUDGET_MS, err);
        if (!result)
            return false;
        guint ran = (guint)db_number(result, 0, 0);
        bool failed = db_text(result, 0, 1) != NULL;
        batch->job->cost_us = (g_get_monotonic_time() - started_us) / (ran + failed);
        if (failed || ran < count)
            g_clear_pointer(&failure, PQclear);
        count = ran;
        if (!failed)
            break;
        failure = g_steal_pointer(&result);
    }
    for (guint i = 0; i < count; i++)
        item_decide(batch->waiting->pdata[i], FATE_DONE, NULL);
    g_ptr_array_remove_range(batch->waiting, 0, count);
    if (failure) {
        struct item *item = batch->waiting->pdata[0];
        blame(batch, item, db_text(failure, 0, 1), db_text(failure, 0, 2));
        drop_lane(batch->waiting, item->lane);
    }
    return true;
}

static bool run_handlers(struct batch *batch, struct error *err)
{
    if (!is_alone(batch) && clock_ms() < turns_until_ms &&
        !db_exec(batch->db, err, "SELECT walpost.inbox_take_turn($1)", batch->tables->inbox->name))
        return false;
    int64_t end_ms = clock_ms() + BUDGET_MS;
    for (int pass = 0; batch->waiting->len > 0 && pass < MAX_PASSES; pass++) {
        if (!run_pass(batch, err))
            return false;
        if (clock_ms() >= end_ms)
            break;
    }
    return true;
}

/* The whole transaction failed, as it does on a deferred constraint, and nothing says through which
 * event. Each runs alone to find out. */
static bool blame_transaction(const struct batch *batch, struct error *err)
{
    struct error cause = *err;
    for (guint i = 0; i < batch->job->items->len; i++) {
        struct item *item = job_item(batch->job, i);
        if (is_alone(batch) && item->route->handler)
            blame(batch, item, cause.sqlstate, cause.text);
        else
            item_decide(item, FATE_ALONE, NULL);
    }
    bool held = false;
    return db_begin(batch->db, err) && settle_release(batch->db, &batch->job, 1, &held, err) &&
           (!held || settle_record(batch->db, batch->tables, &batch->job, 1, err)) &&
           db_commit(batch->db, err);
}

/* Trouble with walpost's own statements is not the events' fault, so they are not charged. */
static void hand_back(struct db *db, struct job *job)
{
    bool held = false;
    struct error ignored;
    job->lost = !db_rollback(db) || !settle_release(db, &job, 1, &held, &ignored);
}

bool batch_run(struct db *db, const struct tables *tables, const struct routes *routes,
               struct job *job, struct error *err)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_sized_new(job->items->len);
    struct batch batch = {db, tables, routes, job, waiting};
    gather(&batch);

    bool held = false;
    if (!settle_release(db, &job, 1, &held, err)) {
        hand_back(db, job);
        return false;
    }
    if (!held)
        return db_commit(db, err);

    int64_t usual_ms = db->timeout_ms;
    db->timeout_ms = MAX(usual_ms, batch.timeout_ms);
    bool ran = run_handlers(&batch, err);
    db->timeout_ms = usual_ms;
    if (ran && !settle_record(db, tables, &job, 1, err)) {
        hand_back(db, job);
        return false;
    }
    if (!ran || !db_commit(db, err)) {
        job->lost = !db_rollback(db) || PQstatus(db->conn) != CONNECTION_OK ||
                    !blame_transaction(&batch, err);
        if (job->lost)
            return false;
    }
    settle_report(job);
    return true;
}
