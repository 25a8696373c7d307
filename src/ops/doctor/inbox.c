/* The inbox table, its handlers, and events that nobody handles. */
#include "inbox/store/inbox.h"

#include "base/text.h"
#include "inbox/store/counts.h"
#include "ops/doctor/inbox.h"
#include "ops/status.h"

enum {
    /* A worker polls far more often than this. */
    UNCLAIMED_MS = 60000
};

static void check_faults(struct doctor *doctor, const struct inbox *inbox)
{
    struct error err;
    g_autoptr(GArray) faults = inbox_find_faults(doctor->db, inbox, &err);
    if (!faults)
        findings_add(doctor->findings, FINDING_FAILURE, "inbox", &err);
    else if (faults->len == 0)
        findings_ok(doctor->findings, "inbox", "%s has the columns", inbox->name);
    for (guint i = 0; faults && i < faults->len; i++)
        findings_add(doctor->findings, FINDING_FAILURE, "inbox",
                     &g_array_index(faults, struct error, i));
}

static void check_function(struct doctor *doctor, const struct inbox *inbox,
                           const struct handler_config *handler)
{
    struct error err;
    g_autofree char *function = inbox_find_function(doctor->db, inbox, handler, &err);
    if (function)
        findings_ok(doctor->findings, "handler", "[handler %s] may call %s", handler->name,
                    function);
    else
        findings_add(doctor->findings, FINDING_FAILURE, "handler", &err);
}

static void check_dead(struct doctor *doctor, const struct inbox *inbox G_GNUC_UNUSED)
{
    struct inbox_status status;
    struct error err;
    if (!status_of_inbox(doctor->db, doctor->config, &status, &err))
        findings_add(doctor->findings, FINDING_FAILURE, "dead-letters", &err);
    else if (!status.locked)
        doctor_report_dead(doctor, status.dead.count, status.table);
}

static void hint_at_types(const struct config *config, const char *type, struct error *problem)
{
    const struct handler_config *nearest = NULL;
    const char *nearest_glob = NULL;
    int least = G_MAXINT;
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (globs_match(handler->types, slice_of(type))) {
            error_hint(problem,
                       "[handler %s] matches them now, so run `walpost reprocess --skipped`",
                       handler->name);
            return;
        }
        for (char **glob = handler->types; *glob; glob++) {
            int distance = G_MAXINT;
            text_is_near(type, *glob, &distance);
            if (!nearest || distance < least) {
                nearest = handler;
                nearest_glob = *glob;
                least = distance;
            }
        }
    }
    if (nearest)
        error_hint(problem,
                   "the nearest is types = %s in [handler %s]. Correct it or add a handler, and "
                   "then reprocess "
                   "--skipped; or write out inbox.on_unhandled = skip",
                   nearest_glob, nearest->name);
}

static void check_skipped(struct doctor *doctor, const struct inbox *inbox)
{
    if (config_is_set(doctor->config, "inbox", "on_unhandled") &&
        doctor->config->inbox.on_unhandled == ON_UNHANDLED_SKIP)
        return;
    enum finding kind =
        config_is_set(doctor->config, "inbox", "on_unhandled") ? FINDING_WARNING : FINDING_FAILURE;
    struct error problem;
    g_autoptr(PGresult) types = inbox_skipped_types(doctor->db, inbox, &problem);
    if (!types)
        findings_add(doctor->findings, FINDING_FAILURE, "skipped", &problem);
    for (int row = 0; types && row < PQntuples(types); row++) {
        error_set(&problem, ERROR_FAILED,
                  "no handler matched %s of type \"%s\", so nothing was done",
                  count_text(db_number(types, row, 1), "event").text, db_text(types, row, 0));
        hint_at_types(doctor->config, db_text(types, row, 0), &problem);
        findings_add(doctor->findings, kind, "skipped", &problem);
    }
}

void doctor_report_handler(struct doctor *doctor, const PGresult *counts, int row)
{
    const struct handler_config *handler = doctor->config->handlers->pdata[row];
    struct error problem;
    int64_t waiting =
        db_number(counts, row, HANDLER_PENDING) + db_number(counts, row, HANDLER_RETRYING);
    if (db_bool(counts, row, HANDLER_PAUSED)) {
        error_set(&problem, ERROR_FAILED, "[handler %s] is paused, with %s waiting", handler->name,
                  count_text(waiting, "event").text);
        error_hint(&problem, "run `walpost resume %s`", handler->name);
        findings_add(doctor->findings, FINDING_WARNING, "handler", &problem);
        return;
    }
    if (!handler_traits(handler)->is_claimed)
        return;
    bool was_claimed = db_text(counts, row, HANDLER_UNCLAIMED_MS) != NULL;
    int64_t unclaimed_ms = db_number(counts, row, HANDLER_UNCLAIMED_MS);
    if (waiting == 0 || db_number(counts, row, HANDLER_LEASED) > 0 ||
        (was_claimed && unclaimed_ms < UNCLAIMED_MS)) {
        findings_ok(doctor->findings, "worker",
                    "[handler %s] has no events that wait for a worker in vain", handler->name);
        return;
    }
    error_set(&problem, ERROR_FAILED,
              "[handler %s] has %s that nobody claims: no worker has asked for %s", handler->name,
              count_text(waiting, "event").text,
              was_claimed ? duration_text(unclaimed_ms).text : "any yet");
    error_hint(&problem, "start the application that calls walpost.claim('%s')", handler->name);
    findings_add(doctor->findings, FINDING_FAILURE, "worker", &problem);
}

static void check_handlers(struct doctor *doctor, const struct inbox *inbox)
{
    struct error err;
    g_autoptr(PGresult) counts = inbox_handler_counts(doctor->db, inbox, &err);
    if (!counts)
        findings_add(doctor->findings, FINDING_FAILURE, "handler", &err);
    for (int row = 0; counts && row < PQntuples(counts); row++)
        doctor_report_handler(doctor, counts, row);
}

static void check_other_relays(struct doctor *doctor, const struct inbox *inbox)
{
    struct error problem;
    g_autoptr(PGresult) slots = inbox_absent_relays(doctor->db, inbox, &problem);
    if (!slots)
        findings_add(doctor->findings, FINDING_FAILURE, "inbox", &problem);
    for (int row = 0; slots && row < PQntuples(slots); row++) {
        error_set(&problem, ERROR_FAILED,
                  "%s has pending events of the relay with slot \"%s\", which is not running",
                  inbox->name, db_text(slots, row, 0));
        error_hint(&problem,
                   "start that relay, or put this one's slot into their column relay_slot");
        findings_add(doctor->findings, FINDING_WARNING, "inbox", &problem);
    }
}

static bool check_grants(struct doctor *doctor, const struct inbox *inbox)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_ptr_array_add(tables, (char *)inbox->name);
    for (const char *const *table = inbox_state_tables; *table; table++)
        g_ptr_array_add(tables, (char *)*table);
    g_ptr_array_add(tables, NULL);
    if (!doctor_check_grants(doctor, (const char *const *)tables->pdata))
        return false;
    return doctor_check_function_grants(doctor, "^inbox_");
}

void doctor_check_inbox(struct doctor *doctor)
{
    struct error err;
    g_autofree char *name = inbox_resolve_name(doctor->db, doctor->config, &err);
    if (name && !doctor_may_enter(doctor, name))
        return;
    GUARD(inbox_free) struct inbox *inbox = inbox_load(doctor->db, doctor->config, &err);
    if (!inbox) {
        findings_add(doctor->findings, FINDING_FAILURE, "inbox", &err);
        return;
    }
    bool granted = check_grants(doctor, inbox);
    const GPtrArray *handlers = doctor->config->handlers;
    for (guint i = 0; i < handlers->len && doctor_is_connected(doctor); i++) {
        if (handler_traits(handlers->pdata[i])->calls_function)
            check_function(doctor, inbox, handlers->pdata[i]);
    }
    void (*const checks[])(struct doctor *, const struct inbox *) = {
        check_dead, check_faults, check_skipped, check_handlers, check_other_relays};
    for (size_t i = 0; granted && i < G_N_ELEMENTS(checks) && doctor_is_connected(doctor); i++) {
        checks[i](doctor, inbox);
        db_rollback(doctor->db);
    }
}
