#include "cleanup/cleanup.h"

#include "base/stop.h"
#include "base/text.h"
#include "cleanup/partitions.h"
#include "db/migration.h"
#include "inbox/store/events.h"
#include "outbox/check.h"
#include "outbox/row_store.h"
#include "parked/discarded.h"
#include "parked/swept.h"

struct metric *cleanup_deleted_metric(enum half half)
{
    return metric_get(METRIC_COUNTER, "walpost_cleanup_rows_total", "Rows that clean-up deleted.",
                      "table", half_name(half), NULL);
}

static char *cut_off(int64_t retention_ms)
{
    return g_strdup_printf("(pg_catalog.now() - %s * interval '1 ms')",
                           number_text(retention_ms).text);
}

static void describe(GString *outcome, const struct sweep *sweep, int64_t retention_ms,
                     const char *tables)
{
    g_string_append_printf(outcome, "deleted %s older than %s from %s%s",
                           count_text(sweep->deleted, "row").text, duration_text(retention_ms).text,
                           tables, sweep->yielded ? "; another process is cleaning it" : "");
}

static bool check_none_kept(const struct sweep *sweep, struct error *err)
{
    if (sweep->kept == 0)
        return true;
    error_set(err, ERROR_FAILED, "%s of %s could not be deleted: %s",
              count_text(sweep->kept, "row").text, sweep->table->sql_name, sweep->cause);
    return FAIL_HINT(err, "the other rows are gone; delete what refers to these, or declare the "
                          "foreign key ON DELETE CASCADE or SET NULL");
}

static const char *reason_to_leave(const struct outbox *outbox)
{
    if (outbox->after_publish == AFTER_DELETE)
        return "the relay deletes each row that it has published";
    if (!outbox_knows_pending(outbox))
        return "its rows are not marked, so none is known to be published";
    g_autofree char *is_old = row_store_older_than(outbox, "now()");
    if (!is_old)
        return "without a timestamp in outbox.time_column, or outbox.time_unit for a number, its "
               "rows have no age";
    return NULL;
}

bool cleanup_deletes_from(const struct outbox *outbox)
{
    return reason_to_leave(outbox) == NULL;
}

/* Adds to `total`. */
static bool clean_outbox(struct db *db, const struct outbox *outbox, struct sweep *total,
                         struct error *err)
{
    if (!cleanup_deletes_from(outbox))
        return discarded_trim(db, outbox, err);
    const struct row_store *rows = outbox->rows;
    g_autofree char *before = cut_off(outbox->config->cleanup.outbox_retention_ms);
    g_autofree char *is_old = row_store_older_than(outbox, before);
    g_autofree char *condition =
        g_strdup_printf("%s AND %s AND NOT %s", rows->is_done, is_old, rows->is_waiting);
    g_autofree char *note = swept_statement(outbox, before);
    struct sweep sweep = {outbox->table, condition, note};
    bool ok = outbox_is_appended(outbox) ? partitions_clean(db, outbox, before, &sweep, err)
                                         : sweep_run(db, &sweep, err);
    metric_add(cleanup_deleted_metric(HALF_OUTBOX), sweep.deleted);
    total->deleted += sweep.deleted;
    total->yielded |= sweep.yielded;
    if (!ok || !discarded_trim(db, outbox, err))
        return false;
    return check_none_kept(&sweep, err);
}

static void describe_outboxes(GString *outcome, const struct outboxes *outboxes,
                              const struct sweep *total)
{
    if (outboxes->config->outbox.layout == LAYOUT_MESSAGES) {
        g_string_append(outcome, "there is no outbox table to clean");
        return;
    }
    const struct outbox *left = NULL;
    size_t left_count = 0;
    for (size_t i = 0; i < outboxes->count; i++) {
        if (!cleanup_deletes_from(outboxes->items[i]) && left_count++ == 0)
            left = outboxes->items[i];
    }
    if (!left || left_count < outboxes->count) {
        struct count_text tables = count_text((int64_t)(outboxes->count - left_count), "table");
        describe(outcome, total, outboxes->config->cleanup.outbox_retention_ms,
                 outboxes->is_many ? tables.text : outboxes->items[0]->name);
    }
    if (!left)
        return;
    g_string_append_printf(outcome, "%sleft %s", outcome->len ? "; " : "", left->name);
    if (left_count > 1)
        g_string_append_printf(outcome, " and %zu more", left_count - 1);
    g_string_append_printf(outcome, " alone: %s", reason_to_leave(left));
}

/* A table that fails does not keep the others from being cleaned. */
static bool clean_outboxes(struct db *db, const struct config *config, GString *outcome,
                           struct error *err)
{
    GUARD(outboxes_free) struct outboxes *outboxes = outboxes_load(db, config, err);
    if (!outboxes || !migration_check(db, "relay", "", err))
        return false;
    struct sweep total = {0};
    int64_t failures = 0;
    bool all_are_visible = outboxes_require_visible(db, outboxes, err);
    for (size_t i = 0; i < outboxes->count && !stop_requested(); i++) {
        struct error problem;
        bool is_visible =
            all_are_visible || table_require_visible(db, outboxes->items[i]->table, &problem);
        if (is_visible && clean_outbox(db, outboxes->items[i], &total, &problem))
            continue;
        if (outboxes->is_many && g_str_equal(problem.sqlstate, "42P01"))
            continue;
        if (outboxes->is_many)
            error_prefix(&problem, "%s", outboxes->items[i]->name);
        if (failures++ == 0)
            *err = problem;
        if (!db_rollback(db))
            break;
    }
    if (failures == 0 || total.deleted > 0)
        describe_outboxes(outcome, outboxes, &total);
    if (failures > 1)
        return FAIL_PREFIX(err, "the first of %s that failed", count_text(failures, "table").text);
    return failures == 0 && discarded_trim_dropped(db, err);
}

static bool clean_inbox(struct db *db, const struct config *config, GString *outcome,
                        struct error *err)
{
    GUARD(inbox_free) struct inbox *inbox = inbox_load(db, config, err);
    if (!inbox || !table_require_visible(db, inbox->table, err))
        return false;
    int64_t retention_ms = config->cleanup.inbox_retention_ms;
    g_autofree char *before = cut_off(retention_ms);
    /* A row that another poller marked has no time of processing. */
    g_autofree char *condition =
        g_strdup_printf("is_processed AND coalesce(processed_at, received_at) < %s", before);
    struct sweep sweep = {inbox->table, condition};
    bool ok = sweep_run(db, &sweep, err);
    metric_add(cleanup_deleted_metric(HALF_INBOX), sweep.deleted);
    if (!ok)
        return false;
    describe(outcome, &sweep, retention_ms, inbox->name);
    if (!sweep.yielded && !inbox_trim(db, inbox, retention_ms, err))
        return false;
    return check_none_kept(&sweep, err);
}

bool cleanup_table(const struct config *config, enum half half, GString *outcome, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    if (db) {
        db->keep_waiting = db_until_stop;
        if ((half == HALF_OUTBOX ? clean_outboxes : clean_inbox)(db, config, outcome, err))
            return true;
    }
    return FAIL_PREFIX(err, "could not clean the %s", half_name(half));
}
