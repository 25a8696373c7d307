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
    /* How often a transaction starts over after a serialization failure, before its events go back.
     */
    BATCH_TRIES = 3,
    SINGLE_TRIES = 10,
};

#define SERIALIZATION_FAILURE "40001"

struct batch {
    struct db *db;
    const struct tables *tables;
    const struct routes *routes;
    struct batch_turns *turns;
    struct job *job;
    GPtrArray *runnable; /* of struct item: those that a handler is to run on, in order */
    GPtrArray *waiting;  /* those of them that this transaction has yet to get to */
    int64_t timeout_ms;
    bool has_run; /* a handler has succeeded in this transaction */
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
        g_ptr_array_add(batch->runnable, item);
        batch->timeout_ms = MIN(batch->timeout_ms, item->route->handler->timeout_ms);
    }
}

/* Calls the handlers of the first `count` waiting events. They see the database's own settings, as
 * the application does. */
static PGresult *call(const struct batch *batch, guint count, int budget_ms, struct error *err)
{
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    g_autoptr(GString) numbers = array_new(TYPE_INT8);
    for (guint i = 0; i < count; i++) {
        const struct item *item = batch->waiting->pdata[i];
        array_add_uuid(tokens, item->token);
        array_add_number(numbers, item->route->number);
    }
    g_autoptr(GString) settings = g_string_new(NULL);
    g_string_printf(settings,
                    "SET LOCAL statement_timeout = %" PRId64 "; SET LOCAL lock_timeout = %d;",
                    batch->timeout_ms, is_alone(batch) ? 0 : LOCK_WAIT_MS);
    db_append_application_settings(batch->db, settings);
    if (!db_exec(batch->db, err, settings->str))
        return NULL;
    g_autofree char *functions = sql_literal(batch->routes->functions->str);
    g_autofree char *sql = g_strdup_printf(
        "SELECT *, set_config('statement_timeout', '30s', true), set_config('lock_timeout', '5s', "
        "true)"
        " FROM walpost.inbox_run_handlers(%s, $1, $2, %s, %d, %s)",
        batch->tables->inbox->literal, functions, budget_ms, is_alone(batch) ? "true" : "false");
    return array_query(batch->db, sql, (GString *[]){tokens, numbers}, 2, err);
}

/* These errors can come from what an earlier event left in the transaction and no statement resets:
 * SET CONSTRAINTS, an open cursor, a read-only transaction, or a role that may not fire a trigger.
 */
static bool may_be_inherited(const char *code)
{
    static const char *const codes[] = {"23503", "23505", "23P01", "42P03", "25006", "42501", NULL};
    return g_strv_contains(codes, code);
}

static void fail_item(struct item *item, enum fate free_fate, const char *code, const char *text)
{
    g_autofree char *why = g_strdup_printf("%s (SQLSTATE %s)", text, code);
    item_fail(item, why, 0);
    if (free_fate != FATE_NONE)
        item->fate = free_fate;
    g_strlcpy(item->sqlstate, code, sizeof item->sqlstate);
}

static void blame(const struct batch *batch, struct item *item, const char *code, const char *text)
{
    bool clashed = g_str_has_prefix(code, "40") || strcmp(code, "55P03") == 0;
    bool is_excused =
        clashed || strcmp(code, "57014") == 0 || (batch->has_run && may_be_inherited(code));
    if (is_alone(batch) || !is_excused) {
        fail_item(item, FATE_NONE, code, text);
        return;
    }
    if (clashed)
        batch->turns->after_lock_wait_ms = clock_ms() + TURNS_MS;
    item_decide(item, FATE_ALONE, NULL);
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
        batch->job->must_commit |= db_bool(result, 0, 3);
        /* The transaction's snapshot is what failed, so nothing more can run in it. */
        if (failed && strcmp(db_text(result, 0, 1), SERIALIZATION_FAILURE) == 0) {
            error_set(err, ERROR_TRANSIENT, "a handler met a serialization failure");
            error_withhold(err, "%s", db_text(result, 0, 2));
            g_strlcpy(err->sqlstate, SERIALIZATION_FAILURE, sizeof err->sqlstate);
            return false;
        }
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
    batch->has_run |= count > 0;
    if (failure) {
        struct item *item = batch->waiting->pdata[0];
        blame(batch, item, db_text(failure, 0, 1), db_text(failure, 0, 2));
        drop_lane(batch->waiting, item->lane);
    }
    return true;
}

static bool run_handlers(struct batch *batch, struct error *err)
{
    if (!is_alone(batch) && clock_ms() < batch->turns->after_lock_wait_ms &&
        !db_exec(batch->db, err, "SELECT walpost.inbox_take_turn($1)", batch->tables->inbox->name))
        return false;
    int64_t end_ms = clock_ms() + BUDGET_MS;
    for (int pass = 0; batch->waiting->len > 0 && pass < MAX_PASSES; pass++) {
        if (!run_pass(batch, err))
            return false;
        if (clock_ms() >= end_ms || batch->job->must_commit)
            break;
    }
    /* The marks are walpost's own statements, but fire the application's triggers. */
    g_autoptr(GString) settings = g_string_new(NULL);
    db_append_own_settings(batch->db, settings);
    g_string_append(settings, "SET LOCAL search_path TO DEFAULT");
    return db_exec(batch->db, err, settings->str);
}

static void forget_fates(struct batch *batch)
{
    g_ptr_array_set_size(batch->waiting, 0);
    batch->has_run = false;
    for (guint i = 0; i < batch->runnable->len; i++) {
        item_decide(batch->runnable->pdata[i], FATE_NONE, NULL);
        g_ptr_array_add(batch->waiting, batch->runnable->pdata[i]);
    }
}

/* A setting that was reset and then set locally counts as set for the session once the transaction
 * has committed, and would no longer follow the server's configuration. The reset goes in the
 * commit's message, so that a pooler sends it to the same session. The two settings that the pooler
 * keeps for this client are then put back. */
static bool commit_and_reset(struct db *db, struct error *err)
{
    g_autofree char *name = sql_literal(PQparameterStatus(db->conn, "application_name"));
    g_autofree char *sql = g_strdup_printf(
        "SET LOCAL search_path TO DEFAULT; COMMIT; RESET ALL; SET client_encoding = 'UTF8';"
        " SELECT pg_catalog.set_config('application_name', %s, false)",
        name);
    return db_exec(db, err, sql);
}

/* How far a transaction got. */
enum progress {
    FAILED_TO_BEGIN,
    FAILED_IN_OWN_STATEMENT,
    FAILED_IN_HANDLERS, /* or at the commit, as on a deferred constraint */
    TAKEN_OVER,
    COMMITTED,
};

static enum progress run_transaction(struct batch *batch, struct error *err)
{
    struct db *db = batch->db;
    forget_fates(batch);
    if (!db_begin_default_isolation(db, err))
        return FAILED_TO_BEGIN;
    bool held = false;
    if (!settle_release(db, &batch->job, 1, &held, err))
        return FAILED_IN_OWN_STATEMENT;
    if (!held)
        return db_commit(db, err) ? TAKEN_OVER : FAILED_IN_OWN_STATEMENT;

    int64_t usual_ms = db->timeout_ms;
    db->timeout_ms = MAX(usual_ms, batch->timeout_ms);
    bool ran = run_handlers(batch, err);
    db->timeout_ms = usual_ms;
    if (!ran)
        return FAILED_IN_HANDLERS;
    if (!settle_record(db, batch->tables, &batch->job, 1, err))
        return FAILED_IN_OWN_STATEMENT;
    return commit_and_reset(db, err) ? COMMITTED : FAILED_IN_HANDLERS;
}

static bool is_serialization_failure(enum progress progress, const struct error *err)
{
    return progress < TAKEN_OVER && strcmp(err->sqlstate, SERIALIZATION_FAILURE) == 0;
}

/* A lock in the database cannot keep these turns, because a transaction takes its snapshot before
 * it waits for one. */
static enum progress run_in_turn(struct batch *batch, struct error *err)
{
    if (is_alone(batch) || clock_ms() >= batch->turns->after_serialization_ms)
        return run_transaction(batch, err);
    g_mutex_lock(&batch->turns->mutex);
    enum progress progress = run_transaction(batch, err);
    g_mutex_unlock(&batch->turns->mutex);
    return progress;
}

static enum progress run_until_serializable(struct batch *batch, struct error *err)
{
    for (int tries = 1;; tries++) {
        enum progress progress = run_in_turn(batch, err);
        if (!is_serialization_failure(progress, err) ||
            tries == (is_alone(batch) ? SINGLE_TRIES : BATCH_TRIES) || !db_rollback(batch->db))
            return progress;
        batch->turns->after_serialization_ms = clock_ms() + TURNS_MS;
        g_usleep((gulong)g_random_int_range(0, 2000 * tries));
    }
}

/* The whole transaction failed, and nothing says through which event. Each runs alone to find out.
 */
static bool blame_transaction(const struct batch *batch, struct error *err)
{
    for (guint i = 0; i < batch->job->items->len; i++) {
        struct item *item = job_item(batch->job, i);
        bool is_free = strcmp(err->sqlstate, SERIALIZATION_FAILURE) == 0;
        if (is_alone(batch) && batch->runnable->len > 0)
            fail_item(item, is_free ? FATE_POSTPONED : FATE_NONE, err->sqlstate,
                      error_text_for_event(err));
        else
            item_decide(item, FATE_ALONE, NULL);
    }
    struct db *db = batch->db;
    bool held = false;
    if (!db_begin(db, err) || !settle_release(db, &batch->job, 1, &held, err))
        return false;
    if (held && (!db_use_application_path(db, err) ||
                 !settle_record(db, batch->tables, &batch->job, 1, err)))
        return false;
    return db_commit(db, err);
}

enum batch_end batch_run(struct db *db, const struct tables *tables, const struct routes *routes,
                         struct batch_turns *turns, struct job *job, struct error *err)
{
    g_autoptr(GPtrArray) runnable = g_ptr_array_sized_new(job->items->len);
    g_autoptr(GPtrArray) waiting = g_ptr_array_sized_new(job->items->len);
    struct batch batch = {db, tables, routes, turns, job, runnable, waiting};
    gather(&batch);

    enum progress progress = run_until_serializable(&batch, err);
    if (progress == FAILED_TO_BEGIN)
        return BATCH_NOT_STARTED;
    if (progress == TAKEN_OVER)
        return BATCH_OVER;
    if (progress == FAILED_IN_OWN_STATEMENT && !is_serialization_failure(progress, err)) {
        /* That is not the events' fault, so they go back at no charge. */
        struct error ignored;
        job->lost = !db_rollback(db) || !settle_release(db, &job, 1, &(bool){false}, &ignored);
        return BATCH_BROKEN;
    }
    if (progress != COMMITTED && (!db_rollback(db) || PQstatus(db->conn) != CONNECTION_OK ||
                                  !blame_transaction(&batch, err))) {
        job->lost = true;
        return BATCH_BROKEN;
    }
    settle_report(routes, job);
    return BATCH_OVER;
}
