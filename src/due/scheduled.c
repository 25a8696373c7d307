#include "due/scheduled.h"

#include "base/log.h"
#include "base/text.h"
#include "db/feature.h"
#include "db/sql.h"
#include "due/setup.h"

enum {
    BATCH_EVENTS = 2000,
    LOCK_TIMEOUT_MS = 200,
};

static char *is_of_slot(const char *slot)
{
    g_autofree char *literal = sql_literal(slot);
    return g_strdup_printf("outbox = ANY (ARRAY(SELECT c.outbox FROM walpost.outbox_columns c"
                           " WHERE c.slot = %1$s UNION SELECT r.outbox FROM walpost.relay r"
                           " WHERE r.slot = %1$s))",
                           literal);
}

bool scheduled_is_used(struct db *db, const char *slot, bool *is_used, struct error *err)
{
    static const struct feature feature = {"walpost.schedule", DUE_MIGRATION};
    g_autofree char *is_ours = is_of_slot(slot);
    g_autofree char *sql =
        g_strdup_printf("SELECT EXISTS (SELECT FROM walpost.feature WHERE scope = $1 AND name = $2)"
                        " OR EXISTS (SELECT FROM walpost.scheduled WHERE %s)",
                        is_ours);
    g_autoptr(PGresult) found = db_query(db, err, sql, slot, feature.name);
    if (!found)
        return FAIL_PREFIX(err, "could not look for scheduled events");
    *is_used = db_bool(found, 0, 0);
    return !*is_used || feature_set(db, slot, feature, true, err);
}

/* The events of one outbox that a transaction has locked. */
struct delivery {
    struct db *db;
    const char *outbox;
    const char *insert; /* from walpost.outbox_insert; NULL where the table is gone */
    int64_t refused;
    struct error refusal; /* the first, with its event */
};

static GString *id_array(char *const *ids, size_t count)
{
    GString *array = g_string_new("{}");
    for (size_t i = 0; i < count; i++)
        sql_array_add(array, slice_of(ids[i]));
    return array;
}

static bool insert_events(const struct delivery *delivery, const char *ids, struct error *err)
{
    struct db *db = delivery->db;
    if (!delivery->insert)
        return FAIL(err, ERROR_OPERATOR, "the table does not exist");
    g_autofree char *sql = g_strdup_printf(
        "WITH e AS (DELETE FROM walpost.scheduled WHERE id OPERATOR(pg_catalog.=) ANY ($1)"
        " RETURNING *) %s ORDER BY e.deliver_at, e.number",
        delivery->insert);
    if (!db_use_application_path(db, err) || !db_exec(db, err, sql, ids))
        return false;
    return db_use_own_path(db, err);
}

/* Data errors, constraints and a trigger's RAISE. Other errors are about the whole table. */
static bool may_concern_one_event(const struct error *cause)
{
    return g_str_has_prefix(cause->sqlstate, "22") || g_str_has_prefix(cause->sqlstate, "23") ||
           g_str_has_prefix(cause->sqlstate, "P0");
}

/* Halves a batch that fails until the events at fault are alone, and puts those off. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is the logarithm of BATCH_EVENTS
static bool deliver_range(struct delivery *delivery, char *const *ids, size_t count,
                          struct error *err)
{
    struct db *db = delivery->db;
    g_autoptr(GString) array = id_array(ids, count);
    if (!db_exec(db, err, "SAVEPOINT delivery"))
        return false;
    struct error cause;
    if (insert_events(delivery, array->str, &cause))
        return db_exec(db, err, "RELEASE delivery");
    if (!db_exec(db, err, "ROLLBACK TO delivery; RELEASE delivery"))
        return false;
    if (count > 1 && may_concern_one_event(&cause)) {
        if (!deliver_range(delivery, ids, count / 2, err))
            return false;
        return deliver_range(delivery, ids + count / 2, count - count / 2, err);
    }

    if (delivery->refused == 0) {
        delivery->refusal = cause;
        error_prefix(&delivery->refusal, "could not put scheduled event %s into %s", ids[0],
                     delivery->outbox);
    }
    delivery->refused += (int64_t)count;
    return db_exec(db, err,
                   "UPDATE walpost.scheduled SET last_error = $2, due_at = now() + $3::interval"
                   " WHERE id = ANY ($1)",
                   array->str, error_text_for_event(&cause),
                   cause.kind == ERROR_TRANSIENT ? "1s" : "1min");
}

static bool deliver_locked(struct db *db, const PGresult *due, int row, struct error *err)
{
    g_auto(GStrv) ids = g_strsplit(db_text(due, row, 1), ",", -1);
    struct delivery delivery = {db, db_text(due, row, 0), db_text(due, row, 2)};
    if (!deliver_range(&delivery, ids, g_strv_length(ids), err))
        return false;
    if (delivery.refused == 0)
        return true;
    error_hint(&delivery.refusal,
               "%s will be tried again; `walpost events --state scheduled` shows the errors",
               count_text(delivery.refused, "event").text);
    log_failure(LOG_WARNING, &delivery.refusal);
    return true;
}

static bool deliver_batch(struct db *db, const char *outboxes, bool *more, struct error *err)
{
    /* A deferred constraint would otherwise fail the whole batch at its commit. And until a table
     * that has just grown is analysed, the planner would read all of it. */
    if (!db_exec(db, err, "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL enable_seqscan = off"))
        return false;
    /* An event that an open transaction is cancelling or replacing is locked, and so left out. */
    g_autoptr(PGresult) due = db_query(
        db, err,
        "SELECT outbox, string_agg(id::text, ',' ORDER BY due_at, number),"
        " (SELECT statement FROM walpost.outbox_insert WHERE relation = to_regclass(outbox)),"
        " sum(count(*)) OVER () FROM (SELECT id, outbox, due_at, number"
        " FROM walpost.scheduled WHERE due_at <= now() AND outbox = ANY ($1)"
        " ORDER BY due_at, number LIMIT $2 FOR UPDATE SKIP LOCKED) s GROUP BY outbox",
        outboxes, number_text(BATCH_EVENTS).text);
    if (!due || !db_exec(db, err, "SET LOCAL enable_seqscan TO DEFAULT"))
        return false;
    for (int row = 0; row < PQntuples(due); row++) {
        if (!deliver_locked(db, due, row, err))
            return false;
        *more = db_number(due, row, 3) == BATCH_EVENTS;
    }
    return true;
}

bool scheduled_deliver(struct db *db, const char *outboxes, bool *more, struct error *err)
{
    *more = false;
    /* min() reads one entry of the index, whatever the statistics say. */
    g_autoptr(PGresult) first =
        db_query(db, err, "SELECT min(due_at) <= now() FROM walpost.scheduled");
    if (first && !db_bool(first, 0, 0))
        return true;
    int64_t usual_ms = db->lock_timeout_ms;
    db->lock_timeout_ms = LOCK_TIMEOUT_MS;
    bool ok =
        first && db_begin(db, err) && deliver_batch(db, outboxes, more, err) && db_commit(db, err);
    db->lock_timeout_ms = usual_ms;
    if (ok)
        return true;
    db_rollback(db);
    return FAIL_PREFIX(err, "could not deliver scheduled events");
}

char *scheduled_listing(const char *slot)
{
    g_autofree char *is_ours = is_of_slot(slot);
    return g_strdup_printf(
        "SELECT id, outbox, name, NULL::text AS handler, destination AS topic,"
        " type, aggregateid AS key, last_error AS reason, deliver_at, created_at,"
        " due_at, number, payload, headers FROM walpost.scheduled WHERE %s",
        is_ours);
}

static bool change(struct db *db, const char *statement, const char *slot, const char *condition,
                   int64_t *count, struct error *err)
{
    g_autofree char *listing = scheduled_listing(slot);
    g_autofree char *sql = g_strdup_printf("%s WHERE id IN (SELECT id FROM (%s) e WHERE %s)",
                                           statement, listing, condition);
    g_autoptr(PGresult) changed = db_query(db, err, sql);
    if (changed)
        *count += g_ascii_strtoll(PQcmdTuples(changed), NULL, 10);
    return changed != NULL;
}

bool scheduled_cancel(struct db *db, const char *slot, const char *condition, int64_t *count,
                      struct error *err)
{
    return change(db, "DELETE FROM walpost.scheduled", slot, condition, count, err);
}

bool scheduled_make_due(struct db *db, const char *slot, const char *condition, int64_t *count,
                        struct error *err)
{
    return change(db, "UPDATE walpost.scheduled SET due_at = least(due_at, now())", slot, condition,
                  count, err);
}

bool scheduled_status(struct db *db, const char *slot, struct scheduled_status *status,
                      struct error *err)
{
    g_autofree char *is_ours = is_of_slot(slot);
    g_autofree char *all = g_strdup_printf("due_at >= '-infinity' AND %s", is_ours);
    if (!row_count_read(db, "walpost.scheduled", all, &status->events, err))
        return false;
    /* A refused event is put off by a minute at most. */
    g_autofree char *late =
        g_strdup_printf("due_at <= now() + '1min' AND %s AND (last_error IS NOT NULL"
                        " OR due_at < now() - '1min'::interval)",
                        is_ours);
    struct row_count overdue;
    if (!row_count_read(db, "walpost.scheduled", late, &overdue, err))
        return false;
    status->overdue = overdue.count;
    return true;
}
