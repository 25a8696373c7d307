#include "ops/doctor/doctor.h"

#include "base/text.h"
#include "outbox/check.h"

/* Of a thousand tenants with the same fault, the first few say enough. */
enum {
    MOST_SHOWN = 20
};

static void report_findings(struct doctor *doctor, const GArray *findings, enum finding kind)
{
    int64_t count = 0;
    for (guint i = 0; i < findings->len; i++) {
        const struct outbox_finding *finding = &g_array_index(findings, struct outbox_finding, i);
        bool is_warning = finding->severity == OUTBOX_WARNING;
        if (is_warning == (kind == FINDING_WARNING) && ++count <= MOST_SHOWN)
            findings_add(doctor->findings, kind, "outbox", &finding->what);
    }
    if (count <= MOST_SHOWN)
        return;
    struct error rest;
    error_set(&rest, ERROR_FAILED, "%s not shown",
              count_text(count - MOST_SHOWN, "more finding").text);
    error_hint(&rest, "mend those above, then run `walpost doctor` again");
    findings_add(doctor->findings, kind, "outbox", &rest);
}

void doctor_check_outboxes(struct doctor *doctor, const struct outboxes *outboxes)
{
    struct error err;
    g_autoptr(GArray) findings = outboxes_check(doctor->db, outboxes, OUTBOX_CHECK_ROWS, &err);
    if (!findings) {
        findings_add(doctor->findings, FINDING_FAILURE, "outbox", &err);
        return;
    }
    report_findings(doctor, findings, FINDING_FAILURE);
    report_findings(doctor, findings, FINDING_WARNING);
}
