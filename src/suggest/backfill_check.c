/* Keeps `init` from publishing again what a poller has sent. */
#include "base/log.h"
#include "outbox/row_store.h"
#include "suggest/names.h"
#include "suggest/suggest.h"

static bool has_sent_rows(struct db *db, const struct outbox *outbox, const struct column *column,
                          bool is_time, bool *found, struct error *err)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT DISTINCT %1$s FROM (SELECT o.%2$s::text AS value FROM %3$s o"
        " WHERE o.%2$s IS NOT NULL AND %4$s LIMIT 100000) first LIMIT 100",
        is_time ? "true" : "value", column->sql_name, outbox->name, outbox->rows->is_pending);
    g_autoptr(PGresult) values = db_query(db, err, sql);
    if (!values)
        return false;
    for (int row = 0; row < PQntuples(values); row++)
        *found |= is_time || name_fit(NAME_SENT_VALUE, db_text(values, row, 0)) > 0;
    return true;
}

bool suggest_check_backfill(struct db *db, const struct outbox *outbox, struct error *err)
{
    const struct config *config = outbox->config;
    if (config_is_set(config, "outbox", "status_column") || config->outbox.sent_at_column ||
        outbox->layout.status >= 0)
        return true;
    int sent_at = name_find_column(outbox->table, NAME_SENT_AT);
    int index = sent_at >= 0 ? sent_at : name_find_column(outbox->table, NAME_STATUS);
    if (index < 0)
        return true;
    const struct column *column = outbox_column(outbox, index);
    bool repeats = false;
    if (!config_is_set(config, "relay", "backfill") &&
        !has_sent_rows(db, outbox, column, sent_at >= 0, &repeats, err))
        return false;
    error_set(err, ERROR_CONFIG,
              "column \"%s\" of %s seems to say which rows were sent, but [outbox] does not name "
              "it, so %s",
              column->name, outbox->name,
              repeats ? "those rows would be published again" : "walpost will not set it");
    error_hint(err, "`walpost suggest '%s'` prints an [outbox] section for the table%s",
               outbox->name,
               repeats ? "; to go on as it is, write out relay.backfill = pending or none" : "");
    if (!repeats)
        log_failure(LOG_WARNING, err);
    return !repeats;
}
