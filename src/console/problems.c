#include "console/problems.h"

#include "base/text.h"
#include "ops/doctor/inbox.h"
#include "ops/status_report.h"

/* A slot is at risk once less than this part of its limit is left. */
enum {
    LEAST_ROOM_DIVISOR = 5
};

GArray *problems_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct problem));
}

static void check_flow(struct findings *findings, const struct relay_status *relay)
{
    struct error problem;
    if (!relay->state.slot.holder) {
        error_set(&problem, ERROR_FAILED, "no relay is running, so events wait in the WAL");
        error_hint(&problem, "start `walpost run` or `walpost relay`");
        findings_add(findings, FINDING_FAILURE, "relay", &problem);
    } else if (relay->backfill_left == 0 && relay->lag_ms > STATUS_BEHIND_MS) {
        error_set(&problem, ERROR_FAILED, "the relay is %s and %s behind",
                  duration_text(relay->lag_ms).text, size_text(relay->lag_bytes).text);
        error_hint(&problem, STATUS_RELAY_ADVICE);
        findings_add(findings, FINDING_FAILURE, "relay", &problem);
    }
    int64_t limit = relay->retained_bytes + relay->room_bytes;
    if (relay->state.slot.exists && relay->room_bytes >= 0 &&
        relay->room_bytes < limit / LEAST_ROOM_DIVISOR) {
        error_set(&problem, ERROR_FAILED, "%s more of WAL and the slot is lost",
                  size_text(relay->room_bytes).text);
        error_hint(&problem, "raise max_slot_wal_keep_size, and get the relay to catch up");
        findings_add(findings, FINDING_FAILURE, "wal-limit", &problem);
    }
}

static void check_relay(struct doctor *doctor, const struct status *status)
{
    const struct relay_status *relay = status->relay;
    if (relay->broken || relay->locked)
        findings_add(doctor->findings, FINDING_FAILURE, relay->broken ? "slot" : "lock",
                     &relay->trouble);
    if (!relay->broken)
        check_flow(doctor->findings, relay);
    doctor_report_dead(doctor, relay->dead.count, status_relay_table(status));
    if (relay->scheduled.overdue == 0)
        return;
    struct error problem;
    error_set(&problem, ERROR_FAILED, "%s overdue",
              count_text(relay->scheduled.overdue, "scheduled event").text);
    error_hint(&problem, "see `walpost events --state scheduled`");
    findings_add(doctor->findings, FINDING_WARNING, "scheduled", &problem);
}

static void check_inbox(struct doctor *doctor, const struct status *status)
{
    const struct inbox_status *inbox = status->inbox;
    if (inbox->locked || inbox->hidden)
        findings_add(doctor->findings, FINDING_FAILURE, inbox->locked ? "lock" : "inbox",
                     &inbox->trouble);
    if (inbox->oldest_ms > STATUS_BEHIND_MS) {
        struct error problem;
        error_set(&problem, ERROR_FAILED, "the oldest event of %s has waited %s", inbox->table,
                  duration_text(inbox->oldest_ms).text);
        error_hint(&problem, "%s", status_inbox_advice(status));
        findings_add(doctor->findings, FINDING_WARNING, "inbox", &problem);
    }
    for (int row = 0; row < PQntuples(status->handlers); row++)
        doctor_report_handler(doctor, status->handlers, row);
    doctor_report_dead(doctor, inbox->dead.count, inbox->table);
}

GArray *problems_of_status(const struct status *status)
{
    struct findings findings = {.problems = problems_new()};
    struct doctor doctor = {status->config, &findings};
    if (status->relay)
        check_relay(&doctor, status);
    if (status->inbox)
        check_inbox(&doctor, status);
    return findings.problems;
}

/* The doctor's word on these would be out of date for minutes after they are mended. The only
 * warning about a handler is its pause. */
static bool status_shows(const struct problem *problem)
{
    static const char *const checks[] = {"database", "lock", "dead-letters", "worker", NULL};
    return g_strv_contains(checks, problem->check) ||
           (g_str_equal(problem->check, "handler") && problem->kind == FINDING_WARNING);
}

GArray *problems_of_doctor(const struct config *config)
{
    struct findings findings = {.problems = problems_new()};
    doctor_run(config, &findings);
    for (guint i = findings.problems->len; i-- > 0;) {
        if (status_shows(&g_array_index(findings.problems, struct problem, i)))
            g_array_remove_index(findings.problems, i);
    }
    return findings.problems;
}
