#include "inbox/process/calls.h"

#include "base/clock.h"
#include "db/array.h"
#include "db/sql.h"

#include <inttypes.h>

/* A batch holds many keys, so it is kept short. An event that breaks one of these limits has not
 * failed: it runs again alone, under its handler's own timeout. */
enum {
    BUDGET_MS = 100,        /* no further call is started after this */
    STORED_BUDGET_MS = 400, /* a consumer's batch is larger, and what it leaves is written twice */
    CANCEL_MS = 700,
    LOCK_WAIT_MS = 250,
    MAX_PASSES = 32, /* each may leave a subtransaction, of which the server caches 64 */
};

struct calls {
    const struct batch *batch;
    GPtrArray *waiting; /* the events that have yet to run */
    int64_t timeout_ms;
    int budget_ms;
    guint suspects; /* a call on that many of the first has failed; 0 where none has */
    bool has_run;   /* a handler has succeeded in this transaction */
};

static int by_round(const void *a, const void *b)
{
    const struct item *first = *(struct item *const *)a;
    const struct item *second = *(struct item *const *)b;
    if (first->round != second->round)
        return first->round - second->round;
    return first->route->number - second->route->number;
}

/* Brings each handler's events together, as far as the order of their lanes allows. */
static void group_by_handler(GPtrArray *items)
{
    g_autoptr(GHashTable) last_of_lane = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < items->len; i++) {
        struct item *item = items->pdata[i];
        const struct item *last = g_hash_table_lookup(last_of_lane, &item->lane);
        item->round = last ? last->round + (last->route != item->route) : 0;
        g_hash_table_insert(last_of_lane, &item->lane, item);
    }
    g_ptr_array_sort(items, by_round); /* which is stable */
}

GPtrArray *calls_order(const struct job *job)
{
    GPtrArray *items = g_ptr_array_sized_new(job->items->len);
    bool any_takes_batch = false;
    for (guint i = 0; i < job->items->len; i++) {
        struct item *item = job_item(job, i);
        if (item->fate != FATE_NONE || item->is_held)
            continue;
        g_ptr_array_add(items, item);
        any_takes_batch |= item->route->takes_batch;
    }
    if (any_takes_batch)
        group_by_handler(items);
    return items;
}

/* How many events the call gets that starts with that one, of the first `count`. */
static guint call_size(const struct calls *calls, guint first, guint count)
{
    struct item *const *items = (struct item *const *)calls->waiting->pdata;
    guint end = first + 1;
    while (items[first]->route->takes_batch && end < count &&
           items[end]->route == items[first]->route)
        end++;
    return end - first;
}

/* Calls the handlers of the first `count` waiting events. They see the database's own settings, as
 * the application does. */
static PGresult *call(const struct calls *calls, guint count, int budget_ms, struct error *err)
{
    const struct batch *batch = calls->batch;
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    g_autoptr(GString) numbers = array_new(TYPE_INT8);
    g_autoptr(GString) firsts = array_new(TYPE_INT8);
    g_autoptr(GString) lasts = array_new(TYPE_INT8);
    for (guint i = 0, next = 0; i < count; i++) {
        const struct item *item = calls->waiting->pdata[i];
        array_add_uuid(tokens, item->token);
        if (i < next)
            continue;
        next = i + call_size(calls, i, count);
        array_add_number(numbers, item->route->number);
        array_add_number(firsts, i + 1);
        array_add_optional(lasts, item->route->takes_batch ? (int64_t)next : -1);
    }
    g_autoptr(GString) settings = g_string_new(NULL);
    g_string_printf(settings,
                    "SET LOCAL statement_timeout = %" PRId64 "; SET LOCAL lock_timeout = %d;",
                    calls->timeout_ms, batch_is_alone(batch) ? 0 : LOCK_WAIT_MS);
    db_append_application_settings(batch->db, settings);
    if (!db_exec(batch->db, err, settings->str))
        return NULL;
    g_autofree char *functions = sql_literal(batch->routes->functions->str);
    g_autofree char *batch_functions = sql_literal(batch->routes->batch_functions->str);
    g_autofree char *sql = g_strdup_printf(
        "SELECT *, set_config('statement_timeout', '30s', true), set_config('lock_timeout', '5s', "
        "true)"
        " FROM walpost.inbox_run_handlers(%s, $1, $2, $3, $4, %s, %s, %d, %s, %s)",
        batch->tables->inbox->literal, functions, batch_functions, budget_ms,
        batch_is_alone(batch) ? "true" : "false", batch->is_stored ? "true" : "false");
    return array_query(batch->db, sql, (GString *[]){tokens, numbers, firsts, lasts}, 4, err);
}

/* These errors can come from what an earlier event left in the transaction and no statement resets:
 * SET CONSTRAINTS, an open cursor, a read-only transaction, or a role that may not fire a trigger.
 */
static bool may_be_inherited(const char *code)
{
    static const char *const codes[] = {"23503", "23505", "23P01", "42P03", "25006", "42501", NULL};
    return g_strv_contains(codes, code);
}

void calls_fail_item(struct item *item, enum fate free_fate, const char *code, const char *text)
{
    g_autofree char *why = g_strdup_printf("%s (SQLSTATE %s)", text, code);
    item_fail(item, why, 0);
    if (free_fate != FATE_NONE)
        item->fate = free_fate;
    g_strlcpy(item->sqlstate, code, sizeof item->sqlstate);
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

/* The call on the first `size` waiting events has failed. Where they are several, halving finds out
 * through which, unless each half could take as long again. */
static void blame(struct calls *calls, guint size, const char *code, const char *text)
{
    const struct batch *batch = calls->batch;
    bool clashed = g_str_has_prefix(code, "40") || strcmp(code, "55P03") == 0;
    bool was_slow = clashed || strcmp(code, "57014") == 0;
    calls->suspects = size > 1 && !was_slow ? size : 0;
    if (calls->suspects)
        return;
    bool is_excused =
        !batch_is_alone(batch) && (was_slow || (calls->has_run && may_be_inherited(code)));
    if (is_excused && clashed)
        batch->turns->after_lock_wait_ms = clock_ms() + BATCH_TURNS_MS;
    g_autofree struct item **items = g_memdup2(calls->waiting->pdata, size * sizeof(struct item *));
    for (guint i = 0; i < size; i++) {
        if (is_excused)
            item_decide(items[i], FATE_ALONE, NULL);
        else
            calls_fail_item(items[i], FATE_NONE, code, text);
        drop_lane(calls->waiting, items[i]->lane);
    }
}

/* Runs the waiting events up to the first call that fails. Its error undoes those before it too, so
 * they run once more. */
static bool run_pass(struct calls *calls, struct error *err)
{
    struct job *job = calls->batch->job;
    g_autoptr(PGresult) failure = NULL;
    guint failed_size = 0;
    guint count = calls->suspects ? (calls->suspects + 1) / 2 : calls->waiting->len;
    while (count > 0) {
        int64_t started_us = g_get_monotonic_time();
        g_autoptr(PGresult) result =
            call(calls, count, failure ? CANCEL_MS : calls->budget_ms, err);
        if (!result)
            return false;
        guint ran = 0;
        for (int64_t n = db_number(result, 0, 0); n > 0; n--)
            ran += call_size(calls, ran, count);
        bool failed = db_text(result, 0, 1) != NULL;
        guint size = failed ? call_size(calls, ran, count) : 0;
        job->cost_us = MAX((g_get_monotonic_time() - started_us) / MAX(ran + size, 1), 1);
        job->must_commit |= db_bool(result, 0, 3);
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
        failed_size = size;
    }
    for (guint i = 0; i < count; i++)
        item_decide(calls->waiting->pdata[i], FATE_DONE, NULL);
    g_ptr_array_remove_range(calls->waiting, 0, count);
    calls->has_run |= count > 0;
    calls->suspects -= MIN(calls->suspects, count);
    if (failure)
        blame(calls, failed_size, db_text(failure, 0, 1), db_text(failure, 0, 2));
    return true;
}

static bool run_passes(struct calls *calls, struct error *err)
{
    int64_t end_ms = clock_ms() + calls->budget_ms;
    for (int pass = 1; calls->waiting->len > 0; pass++) {
        if (!run_pass(calls, err))
            return false;
        /* A halving that has begun goes on, or the next batch would start it all over. */
        bool is_spent = !calls->suspects && (pass >= MAX_PASSES || clock_ms() >= end_ms);
        if (is_spent || calls->batch->job->must_commit)
            break;
    }
    return true;
}

bool calls_run(const struct batch *batch, struct error *err)
{
    struct db *db = batch->db;
    g_autoptr(GPtrArray) waiting = g_ptr_array_copy(batch->runnable, NULL, NULL);
    struct calls calls = {batch, waiting, batch_is_alone(batch) ? G_MAXINT : CANCEL_MS,
                          batch->is_stored ? STORED_BUDGET_MS : BUDGET_MS};
    for (guint i = 0; i < waiting->len; i++) {
        const struct item *item = waiting->pdata[i];
        calls.timeout_ms = MIN(calls.timeout_ms, item->route->handler->timeout_ms);
    }
    if (!batch_is_alone(batch) && clock_ms() < batch->turns->after_lock_wait_ms &&
        !db_exec(db, err, "SELECT walpost.inbox_take_turn($1)", batch->tables->inbox->name))
        return false;

    int64_t usual_ms = db->timeout_ms;
    int64_t started_us = g_get_monotonic_time();
    db->timeout_ms = MAX(usual_ms, calls.timeout_ms);
    bool ran = run_passes(&calls, err);
    db->timeout_ms = usual_ms;
    batch->job->handlers_us = g_get_monotonic_time() - started_us;
    if (!ran)
        return false;
    /* The marks are walpost's own statements, but fire the application's triggers. */
    g_autoptr(GString) settings = g_string_new(NULL);
    db_append_own_settings(db, settings);
    g_string_append(settings, "SET LOCAL search_path TO DEFAULT");
    return db_exec(db, err, settings->str);
}
