#include "cleanup/cleanup.h"

#include "base/text.h"
#include "cleanup/sweep.h"
#include "db/migration.h"
#include "db/sql.h"
#include "outbox/outbox.h"

#include <inttypes.h>

struct rule {
    enum half half;
    const struct table *table;
    const char *is_done; /* a condition on a row */
    const char *since;   /* the time from which its age counts */
    int64_t retention_ms;
};

struct metric *cleanup_deleted_metric(enum half half)
{
    return metric_get(METRIC_COUNTER, "walpost_cleanup_rows_total", "Rows that clean-up deleted.",
                      "table", half_name(half), NULL);
}

/* Tells `walpost replay --since` that it cannot reach further back, and forgets the discarded
 * events whose rows go now. */
static char *note_cut_off(const struct table *outbox, const char *cut_off)
{
    g_autofree char *name = sql_literal(outbox->sql_name);
    return g_strdup_printf(
        "INSERT INTO walpost.swept AS old VALUES (%1$s, %2$s) ON CONFLICT (outbox)"
        " DO UPDATE SET before = greatest(old.before, excluded.before);"
        "DELETE FROM walpost.discarded WHERE outbox = %1$s AND discarded_at < %2$s",
        name, cut_off);
}

static bool apply(struct db *db, const struct rule *rule, GString *outcome, struct error *err)
{
    g_autofree char *cut_off =
        g_strdup_printf("now() - %" PRId64 " * interval '1 ms'", rule->retention_ms);
    g_autofree char *condition =
        g_strdup_printf("%s AND %s < %s", rule->is_done, rule->since, cut_off);
    g_autofree char *note = rule->half == HALF_OUTBOX ? note_cut_off(rule->table, cut_off) : NULL;
    struct sweep sweep = {rule->table, condition, note};
    bool ok = migration_check(db, half_name(rule->half), rule->table->sql_name, err) &&
              sweep_run(db, &sweep, err);
    metric_add(cleanup_deleted_metric(rule->half), sweep.deleted);
    g_string_append_printf(outcome, "deleted %" PRId64 " rows older than %s from %s%s",
                           sweep.deleted, duration_text(rule->retention_ms).text,
                           rule->table->sql_name,
                           sweep.yielded ? "; another process is cleaning it" : "");
    return ok;
}

static const char *reason_to_leave(const struct outbox *outbox)
{
    if (outbox->after_publish == AFTER_DELETE)
        return "the relay deletes each row that it has published";
    if (outbox->after_publish != AFTER_MARK)
        return "its rows are not marked, so none is known to be published";
    if (outbox->layout.time < 0)
        return "without outbox.time_column its rows have no age";
    Oid type = outbox_column(outbox, outbox->layout.time)->type;
    if (type != TYPE_TIMESTAMPTZ && type != TYPE_TIMESTAMP && type != TYPE_DATE)
        return "outbox.time_column is no timestamp, so its rows have no age";
    return NULL;
}

static bool clean_outbox(struct db *db, const struct config *config, GString *outcome,
                         struct error *err)
{
    GUARD(outbox_free) struct outbox *outbox = outbox_load(db, config, err);
    if (!outbox)
        return false;
    const char *reason = reason_to_leave(outbox);
    if (reason) {
        g_string_append_printf(outcome, "left %s alone: %s", outbox->table->sql_name, reason);
        return true;
    }
    struct rule rule = {HALF_OUTBOX, outbox->table, outbox->is_sent,
                        outbox_column(outbox, outbox->layout.time)->sql_name,
                        config->cleanup.outbox_retention_ms};
    return apply(db, &rule, outcome, err);
}

static bool clean_inbox(struct db *db, const struct config *config, GString *outcome,
                        struct error *err)
{
    GUARD(table_free) struct table *table = table_load(db, config->inbox.table, err);
    if (!table)
        return false;
    /* A row that another poller marked has no time of processing. */
    struct rule rule = {HALF_INBOX, table, "is_processed", "coalesce(processed_at, received_at)",
                        config->cleanup.inbox_retention_ms};
    return apply(db, &rule, outcome, err);
}

bool cleanup_table(const struct config *config, enum half half, GString *outcome, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    if (db) {
        db->keep_waiting = db_until_stop;
        if ((half == HALF_OUTBOX ? clean_outbox : clean_inbox)(db, config, outcome, err))
            return true;
    }
    return FAIL_PREFIX(err, "could not clean the %s", half_name(half));
}
