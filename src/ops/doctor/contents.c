/* What the outbox holds: where its rows go, and how many dead letters it has. */
#include "base/text.h"
#include "ops/doctor/doctor.h"
#include "ops/rows.h"

enum {
    RECORD_OVERHEAD_BYTES = 100,
    MOST_TOPICS = 100,
    MOST_SAMPLED_ROWS = 1000,
    MOST_SAMPLED_TABLES = 100,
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

void doctor_sample_topics(struct doctor *doctor, const struct outboxes *outboxes)
{
    const struct config *config = doctor->config;
    if (!sink_kind_of(config)->uses_kafka)
        return;
    if (config->outbox.topic && !strchr(config->outbox.topic, '{'))
        use_of(doctor, slice_of(config->outbox.topic));
    size_t tables = MIN(outboxes->count, MOST_SAMPLED_TABLES);
    for (size_t i = 0; i < tables; i++) {
        struct error err;
        const struct outbox *outbox = outboxes->items[i * outboxes->count / tables];
        if (rows_sample(doctor->db, outbox, MOST_SAMPLED_ROWS / (int)tables, note_row, doctor,
                        &err))
            continue;
        db_rollback(doctor->db);
        error_prefix(&err, "some topics may go unchecked");
        if (!*err.hint)
            error_hint(&err, "run `walpost doctor` again once the table can be read");
        findings_add(doctor->findings, FINDING_WARNING, "topic", &err);
        return;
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
