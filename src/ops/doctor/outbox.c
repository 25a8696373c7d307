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

/* Clean-up makes an append-only table's partitions a week ahead. */
static void check_partitions(struct doctor *doctor, const struct outbox *outbox)
{
    struct error err;
    g_autoptr(PGresult) today = db_query(
        doctor->db, &err,
        "SELECT partition, (upper(ms) - lower(ms)) / 86400000 FROM walpost.append_partitions($1)"
        " WHERE ms @> (date_part('epoch', now()) * 1000)::bigint",
        outbox->name);
    if (!today) {
        findings_add(doctor->findings, FINDING_FAILURE, "partitions", &err);
    } else if (PQntuples(today) == 0) {
        error_set(&err, ERROR_FAILED,
                  "today's partition of %s was dropped or detached, so inserts fail", outbox->name);
        error_hint(&err, "run `walpost cleanup`");
        findings_add(doctor->findings, FINDING_FAILURE, "partitions", &err);
    } else if (db_number(today, 0, 1) > 1) {
        error_set(
            &err, ERROR_FAILED,
            "no clean-up made a partition for today, so rows go to %s and are deleted one by one",
            db_text(today, 0, 0));
        error_hint(
            &err,
            "nothing is lost; let cleanup.cron or `walpost cleanup` run at least once a week");
        findings_add(doctor->findings, FINDING_WARNING, "partitions", &err);
    } else {
        findings_ok(doctor->findings, "partitions", "today's rows go to %s", db_text(today, 0, 0));
    }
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
    if (outboxes->count == 1 && outbox_is_appended(outboxes->items[0]))
        check_partitions(doctor, outboxes->items[0]);
}
