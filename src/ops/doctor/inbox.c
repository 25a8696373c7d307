/* The inbox table and its SQL handlers. */
#include "inbox/store/inbox.h"

#include "ops/doctor/doctor.h"
#include "ops/status.h"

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

static void check_dead(struct doctor *doctor)
{
    struct inbox_status status;
    struct error err;
    if (!status_of_inbox(doctor->db, doctor->config, &status, &err))
        findings_add(doctor->findings, FINDING_FAILURE, "dead-letters", &err);
    else if (!status.locked)
        doctor_report_dead(doctor, status.dead.count, status.table);
}

void doctor_check_inbox(struct doctor *doctor)
{
    if (!doctor_may_enter(doctor, doctor->config->inbox.table))
        return;
    struct error err;
    GUARD(inbox_free) struct inbox *inbox = inbox_load(doctor->db, doctor->config, &err);
    if (!inbox) {
        findings_add(doctor->findings, FINDING_FAILURE, "inbox", &err);
        return;
    }
    findings_ok(doctor->findings, "inbox", "%s has the columns", inbox->name);
    bool granted = doctor_check_grants(doctor, (const char *[]){inbox->name, "walpost.inbox_claim",
                                                                "walpost.inbox_offset",
                                                                "walpost.inbox_rejected", NULL});
    const GPtrArray *handlers = doctor->config->handlers;
    for (guint i = 0; i < handlers->len && doctor_is_connected(doctor); i++) {
        const struct handler_config *handler = handlers->pdata[i];
        if (handler->kind == HANDLER_SQL)
            check_function(doctor, inbox, handler);
    }
    if (granted && doctor_is_connected(doctor))
        check_dead(doctor);
}
