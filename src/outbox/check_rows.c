#include "outbox/check_rows.h"

#include "base/clock.h"
#include "outbox/row_store.h"

enum {
    STATEMENT_MS = 2000,
    ALL_TABLES_MS = 10000
};

/* Each returns false where its query failed. */
typedef bool row_check(struct db *db, const struct outbox *outbox, GArray *findings,
                       struct error *err);

static bool check_statuses(struct db *db, const struct outbox *outbox, GArray *findings,
                           struct error *err)
{
    g_autofree char *status = row_store_column_text(outbox, outbox->layout.status);
    g_autofree char *sql = g_strdup_printf(
        "SELECT string_agg(format('%%s (%%s)', coalesce(left(status, 40), 'NULL'), count), ', '"
        " ORDER BY count DESC, status) FROM (SELECT %s AS status, count(*) FROM %s o WHERE %s"
        " GROUP BY 1 ORDER BY 2 DESC LIMIT 5) unlisted",
        status, outbox->name, outbox->rows->is_unlisted);
    g_autoptr(PGresult) found = db_query(db, err, sql);
    if (!found || !db_text(found, 0, 0))
        return found != NULL;
    struct error *what = outbox_findings_add(findings, OUTBOX_WARNING, outbox);
    error_set(what, ERROR_CONFIG,
              "%s has rows whose status is in no list, and nobody will send them: %s", outbox->name,
              db_text(found, 0, 0));
    error_hint(what,
               "if they are still to be sent, add their values to outbox.status_pending%s; "
               "after `init`, `walpost recover` then publishes them",
               outbox->filter ? " and to any term of outbox.where on the status" : "");
    return true;
}

static bool check_repeated_ids(struct db *db, const struct outbox *outbox, GArray *findings,
                               struct error *err)
{
    if (row_store_check_ids(db, outbox, "true", err))
        return true;
    if (err->kind != ERROR_OPERATOR || *err->sqlstate)
        return false;
    *outbox_findings_add(findings, OUTBOX_RISK, outbox) = *err;
    return true;
}

/* A wrong zone puts fresh rows in the future, and a wrong unit puts them ages from now. */
static bool check_times(struct db *db, const struct outbox *outbox, GArray *findings,
                        struct error *err)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *sql =
        g_strdup_printf("SELECT date_trunc('second', max(%1$s)) FROM %2$s o WHERE isfinite(%1$s)"
                        " HAVING max(%1$s) NOT BETWEEN '1971-01-01Z' AND now() + interval '20 min'",
                        rows->time, outbox->name);
    g_autoptr(PGresult) found = db_query(db, err, sql);
    if (!found || PQntuples(found) == 0)
        return found != NULL;
    struct error *what = outbox_findings_add(findings, OUTBOX_RISK, outbox);
    error_set(what, ERROR_CONFIG, "the newest row of %s seems to have been made at %s",
              outbox->name, db_text(found, 0, 0));
    if (outbox->time_format.unit_us)
        error_hint(what, "check outbox.time_unit");
    else
        error_hint(what, "its times are read as %s; set outbox.time_zone", outbox->zone_name);
    return true;
}

/* Where rows are marked, one that stays pending gives such an update away. Here nothing does. */
static bool check_updates(struct db *db, const struct outbox *outbox, GArray *findings,
                          struct error *err)
{
    g_autoptr(PGresult) updated =
        db_query(db, err,
                 "SELECT FROM (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1))"
                 " tree (relid) WHERE pg_stat_get_tuples_updated(relid) > 0",
                 outbox->name);
    if (!updated || PQntuples(updated) == 0)
        return updated != NULL;
    struct error *what = outbox_findings_add(findings, OUTBOX_WARNING, outbox);
    error_set(what, ERROR_CONFIG,
              "rows of %s get updated, and a row that only comes to match outbox.where by an "
              "UPDATE is not published",
              outbox->name);
    error_hint(what, "`walpost verify` lists such rows as missing");
    return true;
}

/* A table that is too large, locked or closed to this role goes unchecked, which `*why` tells. */
static bool run_check(struct db *db, const struct outbox *outbox, row_check *check,
                      GArray *findings, struct error *why, struct error *err)
{
    if (!db_begin(db, err))
        return false;
    bool ok = check(db, outbox, findings, err);
    if (!db_rollback(db))
        return FAIL(err, ERROR_TRANSIENT, "lost the connection to PostgreSQL");
    if (!ok && strcmp(err->sqlstate, "42501") != 0)
        error_set(why, ERROR_FAILED, "the rows of %s were not all checked: %s", outbox->name,
                  err->text);
    return true;
}

static bool may_have_unlisted_status(const struct outbox *outbox)
{
    if (outbox->layout.status < 0)
        return false;
    const struct column *status = outbox_column(outbox, outbox->layout.status);
    return status->type != TYPE_BOOL || !status->not_null || !outbox->pending_values->pdata[0];
}

/* The table that `init` makes needs none of the checks. */
static bool check_table(struct db *db, const struct outbox *outbox, GArray *findings,
                        struct error *why, struct error *err)
{
    const struct layout *layout = &outbox->layout;
    const struct {
        bool applies;
        row_check *check;
    } checks[] = {
        {may_have_unlisted_status(outbox), check_statuses},
        {!outbox->rows->id_is_unique, check_repeated_ids},
        {outbox->rows->time && layout->time != layout->due &&
             outbox_column(outbox, layout->time)->type != TYPE_TIMESTAMPTZ,
         check_times},
        {outbox->filter && outbox->after_publish == AFTER_KEEP, check_updates},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        if (checks[i].applies && !run_check(db, outbox, checks[i].check, findings, why, err))
            return false;
    }
    return true;
}

bool check_rows(struct db *db, const struct outboxes *outboxes, GArray *findings, struct error *err)
{
    int64_t usual_timeout_ms = db->timeout_ms;
    int64_t end_ms = clock_ms() + ALL_TABLES_MS;
    struct error why = {0};
    bool ok = true;
    db->timeout_ms = STATEMENT_MS;
    for (size_t i = 0; ok && i < outboxes->count; i++) {
        if (clock_ms() > end_ms) {
            error_set(&why, ERROR_FAILED,
                      "there was time to check the rows of only %zu of %zu tables", i,
                      outboxes->count);
            break;
        }
        ok = check_table(db, outboxes->items[i], findings, &why, err);
    }
    db->timeout_ms = usual_timeout_ms;
    if (*why.text) {
        error_hint(&why, "an index on the status or the time makes these checks quick");
        *outbox_findings_add(findings, OUTBOX_WARNING, NULL) = why;
    }
    return ok;
}
