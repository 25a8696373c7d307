/* Rows and scheduled events that will not go out by themselves. */
#include "base/text.h"
#include "due/scheduled.h"
#include "due/waiting.h"
#include "inbox/store/events.h"
#include "ops/doctor/doctor.h"
#include "outbox/row_store.h"
#include "parked/parked.h"
#include "relay/state.h"

/* The result has the id of one pending row that the stream has passed, or no row. */
static PGresult *find_passed(struct db *db, const struct outbox *outbox, const char *slot,
                             struct error *err)
{
    g_autofree char *is_passed = state_passed_condition(slot);
    g_autofree char *is_parked = parked_holds_row(slot, outbox);
    g_autofree char *waits = waiting_condition(outbox);
    g_autofree char *sql = g_strdup_printf(
        "SELECT %s FROM %s o WHERE %s AND %s AND NOT %s AND NOT %s LIMIT 1", outbox->rows->id,
        outbox->name, outbox->rows->is_pending, is_passed, is_parked, waits);
    return db_query(db, err, sql);
}

static void explain_passed(const struct outbox *outbox, const PGresult *found, struct error *err)
{
    error_set(
        err, ERROR_FAILED,
        "rows of %s such as %.100s are pending, but the stream has passed them: they were older "
        "than the slot, or %s by an UPDATE",
        outbox->name, PQgetvalue(found, 0, 0),
        outbox->config->outbox.where ? "were set back or came to match outbox.where" : "set back");
    error_hint(err, "if they should go out, stop the relay and run `walpost recover`");
}

/* Where the relay runs the handlers, a row stays pending until they have succeeded, so its event in
 * the inbox decides. A worker's success reaches the row a moment later. */
static PGresult *find_set_back(struct db *db, const struct outbox *outbox,
                               const struct inbox *inbox, const char *slot, struct error *err)
{
    g_autofree char *events = inbox_events(inbox);
    g_autofree char *is_passed = state_passed_condition(slot);
    g_autofree char *is_parked = parked_holds_row(slot, outbox);
    g_autofree char *waits = waiting_condition(outbox);
    g_autofree char *sql = g_strdup_printf(
        "WITH pending AS MATERIALIZED (SELECT %1$s AS id, %2$s AS is_passed FROM %3$s o"
        " WHERE %4$s AND NOT %5$s AND NOT %6$s LIMIT 1000)"
        " SELECT id, count(e.token) > 0, bool_or(e.state = 'dead') FROM pending LEFT JOIN %7$s"
        " ON e.event_id = id AND e.source = $1 AND e.kafka_offset IS NULL GROUP BY id HAVING CASE"
        " WHEN count(e.token) = 0 THEN bool_or(is_passed)"
        " ELSE bool_and(e.state IN ('done', 'skipped', 'discarded') OR e.state = 'dead' AND $2)"
        " AND NOT bool_or(e.task IS NOT NULL AND coalesce(e.processed_at, e.dead_at) > now() - "
        "interval '10s')"
        " END LIMIT 1",
        outbox->rows->id, is_passed, outbox->name, outbox->rows->is_pending, is_parked, waits,
        events);
    return db_query(db, err, sql, outbox->source, outbox->config->outbox.status_failed ? "t" : "f");
}

static void explain_set_back(const struct outbox *outbox, const PGresult *found, struct error *err)
{
    if (!db_bool(found, 0, 1)) {
        explain_passed(outbox, found, err);
        return;
    }
    bool is_dead = db_bool(found, 0, 2);
    error_set(err, ERROR_FAILED,
              "rows of %s such as %.100s are pending, but their events %s: setting a row back to "
              "pending runs no handler",
              outbox->name, PQgetvalue(found, 0, 0),
              is_dead ? "are dead letters" : "have been handled");
    if (is_dead)
        error_hint(err, "to run them again, use `walpost dead retry --all`");
    else
        error_hint(err, "to run a handler again, use `walpost reprocess`, or insert a new row");
}

/* `inbox` is NULL where the sink marks the rows. */
static bool check_table(struct doctor *doctor, const struct outbox *outbox,
                        const struct inbox *inbox, const char *slot, struct error *err)
{
    struct db *db = doctor->db;
    g_autoptr(PGresult) found = NULL;
    if (db_begin(db, err) && db_exec(db, err, "SET LOCAL jit = off"))
        found = inbox ? find_set_back(db, outbox, inbox, slot, err)
                      : find_passed(db, outbox, slot, err);
    db_rollback(db);
    if (found && PQntuples(found) == 0)
        return true;
    if (found) {
        (inbox ? explain_set_back : explain_passed)(outbox, found, err);
        return false;
    }
    error_prefix(err, "could not look for pending rows in %s", outbox->name);
    if (!*err->hint)
        error_hint(err, "an index whose WHERE selects the pending rows makes this quick");
    return false;
}

static void check_rows(struct doctor *doctor, const struct outboxes *outboxes, const char *slot)
{
    if (outboxes->count == 0 || outboxes->items[0]->after_publish == AFTER_KEEP)
        return;
    struct error first;
    GUARD(inbox_free) struct inbox *inbox = NULL;
    /* The checks of the inbox report one that cannot be loaded. */
    if (!sink_kind_of(doctor->config)->marks_rows &&
        !(inbox = inbox_load(doctor->db, doctor->config, &first)))
        return;
    int64_t tables = 0;
    for (size_t i = 0; i < outboxes->count && doctor_is_connected(doctor); i++) {
        struct error err;
        if (!check_table(doctor, outboxes->items[i], inbox, slot, &err) && tables++ == 0)
            first = err;
    }
    if (tables == 0) {
        findings_ok(doctor->findings, "left-behind", "no pending row lies behind the stream");
        return;
    }
    if (tables > 1)
        error_prefix(&first, "the first of %s", count_text(tables, "table").text);
    findings_add(doctor->findings, FINDING_WARNING, "left-behind", &first);
}

static void check_scheduled(struct doctor *doctor, const char *slot)
{
    struct error err;
    struct scheduled_status status;
    bool ok =
        row_count_begin(doctor->db, &err) && scheduled_status(doctor->db, slot, &status, &err);
    db_rollback(doctor->db);
    if (ok && status.events.count == 0)
        return;
    if (ok && status.overdue > 0) {
        error_set(&err, ERROR_FAILED, "%s should have entered the outbox by now",
                  count_text(status.overdue, "scheduled event").text);
        error_hint(&err, "start the relay; if one is running, `walpost events --state scheduled` "
                         "shows why the outbox refuses them");
    }
    findings_judge(doctor->findings, "scheduled", ok && status.overdue == 0, &err,
                   "no event is overdue");
}

void doctor_find_left_behind(struct doctor *doctor, const struct outboxes *outboxes,
                             const char *slot)
{
    check_rows(doctor, outboxes, slot);
    if (doctor_is_connected(doctor))
        check_scheduled(doctor, slot);
}
