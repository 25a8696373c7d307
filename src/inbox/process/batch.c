#include "inbox/process/batch.h"

#include "base/clock.h"
#include "db/sql.h"
#include "inbox/process/calls.h"

/* How often a transaction starts over after a serialization failure, before its events go back. */
enum {
    BATCH_TRIES = 3,
    SINGLE_TRIES = 10,
};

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
    for (guint i = 0; i < batch->runnable->len; i++)
        item_decide(batch->runnable->pdata[i], FATE_NONE, NULL);
    if (!db_begin_default_isolation(db, err))
        return FAILED_TO_BEGIN;
    bool held = false;
    if (!settle_release(db, &batch->job, 1, &held, err))
        return FAILED_IN_OWN_STATEMENT;
    if (!held)
        return db_commit(db, err) ? TAKEN_OVER : FAILED_IN_OWN_STATEMENT;

    if (!calls_run(batch, err))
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
    if (batch_is_alone(batch) || clock_ms() >= batch->turns->after_serialization_ms)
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
            tries == (batch_is_alone(batch) ? SINGLE_TRIES : BATCH_TRIES) ||
            !db_rollback(batch->db))
            return progress;
        batch->turns->after_serialization_ms = clock_ms() + BATCH_TURNS_MS;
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
        if (batch_is_alone(batch) && batch->runnable->len > 0)
            calls_fail_item(item, is_free ? FATE_POSTPONED : FATE_NONE, err->sqlstate,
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
    g_autoptr(GPtrArray) runnable = calls_order(job);
    struct batch batch = {db, tables, routes, turns, job, runnable};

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

bool batch_run_stored(struct db *db, const struct tables *tables, const struct routes *routes,
                      struct job *job, struct error *err)
{
    g_autoptr(GPtrArray) runnable = calls_order(job);
    struct batch_turns turns = {0};
    struct batch batch = {db, tables, routes, &turns, job, runnable, .is_stored = true};
    bool held = false;
    if (!settle_release(db, &job, 1, &held, err))
        return false;
    if (!held)
        return FAIL(err, ERROR_TRANSIENT, "the lease on the batch's keys has run out");
    if (!calls_run(&batch, err) || !settle_stored(db, tables, job, err) ||
        !commit_and_reset(db, err))
        return false;
    settle_report(routes, job);
    return true;
}
