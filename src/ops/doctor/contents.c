/* What the outbox holds: where its rows go, and which of them went nowhere. */
#include "base/text.h"
#include "ops/doctor/doctor.h"
#include "ops/rows.h"

enum {
    RECORD_OVERHEAD_BYTES = 100,
    MOST_TOPICS = 100,
};

static struct topic_use *use_of(struct doctor *doctor, struct slice topic)
{
    g_autofree char *name = g_strndup(topic.data, topic.size);
    struct topic_use *use = g_tree_lookup(doctor->topics, name);
    if (!use && g_tree_nnodes(doctor->topics) < MOST_TOPICS) {
        use = g_new0(struct topic_use, 1);
        g_tree_insert(doctor->topics, g_steal_pointer(&name), use);
    }
    return use;
}

static void note_row(void *doctor, const struct audited_row *row)
{
    const struct record *record = &row->record;
    struct topic_use *use =
        row->encodes && record->topic.data ? use_of(doctor, record->topic) : NULL;
    if (!use)
        return;
    size_t size = RECORD_OVERHEAD_BYTES + record->key.size + record->value.size;
    for (size_t i = 0; i < record->header_count; i++)
        size += record->headers[i].name.size + record->headers[i].value.size;
    use->largest_bytes = MAX(use->largest_bytes, (int64_t)size);
    use->keyless |= !record->key.data;
}

void doctor_gather_topics(struct doctor *doctor, const struct outbox *outbox)
{
    const struct config *config = doctor->config;
    if (config->relay.sink != SINK_KAFKA)
        return;
    if (config->outbox.topic && !strchr(config->outbox.topic, '{'))
        use_of(doctor, slice_of(config->outbox.topic));
    struct error err;
    if (!rows_sample(doctor->db, outbox, note_row, doctor, &err)) {
        db_rollback(doctor->db);
        error_prefix(&err, "some topics may go unchecked");
        findings_add(doctor->findings, FINDING_WARNING, "topic", &err);
    }
}

void doctor_report_dead(struct doctor *doctor, int64_t count, const char *table)
{
    if (count == 0) {
        findings_ok(doctor->findings, "dead-letters", "none from %s", table);
        return;
    }
    struct error err;
    error_set(&err, ERROR_FAILED, "%s from %s", number_text(count).text, table);
    error_hint(&err, "mend the causes that `walpost dead list` shows, then run `walpost dead retry "
                     "--all`");
    findings_add(doctor->findings, FINDING_WARNING, "dead-letters", &err);
}

void doctor_check_left_behind(struct doctor *doctor, const struct outbox *outbox, const char *slot)
{
    /* With handlers for a sink, a row stays pending until its handler has succeeded. */
    if (outbox->after_publish == AFTER_KEEP || doctor->config->relay.sink != SINK_KAFKA)
        return;
    g_autofree char *is_passed = rows_passed_condition(slot);
    g_autofree char *sql =
        g_strdup_printf("SELECT o.%1$s FROM %2$s o WHERE %3$s AND %4$s AND NOT EXISTS (SELECT FROM"
                        " walpost.parked p WHERE slot = $1 AND event_id = o.%1$s::text) LIMIT 1",
                        outbox_column(outbox, outbox->layout.id)->sql_name, outbox->table->sql_name,
                        outbox->is_pending, is_passed);
    struct error err;
    g_autoptr(PGresult) left =
        db_begin(doctor->db, &err) ? db_query(doctor->db, &err, sql, slot) : NULL;
    db_rollback(doctor->db);
    if (left && PQntuples(left) == 0) {
        findings_ok(doctor->findings, "left-behind", "no pending row lies behind the stream");
        return;
    }
    if (left) {
        error_set(&err, ERROR_FAILED,
                  "rows such as %.100s are pending, but the stream has passed them: they were "
                  "older than the slot, or set back by an UPDATE",
                  PQgetvalue(left, 0, 0));
        error_hint(&err, "if they should go out, stop the relay and run `walpost recover`");
    } else {
        error_prefix(&err, "could not look for pending rows");
        if (g_str_equal(err.sqlstate, "57014"))
            error_hint(&err, "run `CREATE INDEX CONCURRENTLY ON %s (%s) WHERE %s`",
                       outbox->table->sql_name, outbox_column(outbox, outbox->layout.id)->sql_name,
                       outbox->is_pending);
    }
    findings_add(doctor->findings, FINDING_WARNING, "left-behind", &err);
}
