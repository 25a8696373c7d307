/* What an append-only table has in place of a status column. V18 in migrations/ explains it. */
#include "outbox/shape.h"

static bool looks_appended(const struct table *table)
{
    return table->partitioned && table_find_column(table, "xid") >= 0;
}

/* `*record` is NULL where walpost has none of the table. */
static bool read_record(struct shaping *shaping, const struct outbox *outbox,
                        const PGresult **record, struct error *err)
{
    *record = NULL;
    if (!looks_appended(outbox->table))
        return true;
    const PGresult *installed =
        shaping_ask(shaping, "SELECT to_regclass($1)", "walpost.append_outbox", err);
    if (!installed || !db_text(installed, 0, 0))
        return installed != NULL;
    const PGresult *found =
        shaping_ask(shaping,
                    "SELECT partition_schema, walpost.append_condition(outbox)"
                    " FROM walpost.append_outbox WHERE outbox = to_regclass($1)",
                    outbox->name, err);
    if (found && PQntuples(found) > 0)
        *record = found;
    return found != NULL;
}

static bool explain_unrecorded(const struct outbox *outbox, struct error *err)
{
    if (!looks_appended(outbox->table)) {
        error_set(err, ERROR_CONFIG, "outbox.layout is append, but %s is an ordinary table",
                  outbox->name);
        return FAIL_HINT(err,
                         "walpost never alters a table; docs/append.md has the steps to a new one");
    }
    error_set(err, ERROR_CONFIG, "%s is not set up as an append-only table", outbox->name);
    /* As for a missing table, `init` has work to do. */
    g_strlcpy(err->sqlstate, "42P01", sizeof err->sqlstate);
    return FAIL_HINT(err, "run `walpost init`");
}

bool shape_append(struct shaping *shaping, struct outbox *outbox, struct error *err)
{
    const PGresult *record = NULL;
    if (!read_record(shaping, outbox, &record, err))
        return false;
    if (outbox->config->outbox.layout != LAYOUT_APPEND) {
        if (!record)
            return true;
        error_set(err, ERROR_CONFIG, "%s is an append-only table", outbox->name);
        return FAIL_HINT(err, "set outbox.layout = append");
    }
    if (!record)
        return explain_unrecorded(outbox, err);
    outbox->table->is_appended = true;
    outbox->partition_schema = g_strdup(db_text(record, 0, 0));
    outbox->is_ahead_of_relay = g_strdup(db_text(record, 0, 1));
    outbox->layout.status = -1;

    /* Rows go on waiting after outbox.due_column is unset. */
    const PGresult *waiting = shaping_ask(
        shaping, "SELECT FROM walpost.waiting WHERE outbox = $1 LIMIT 1", outbox->name, err);
    outbox->may_have_waiting_rows = outbox->layout.due >= 0 || PQntuples(waiting) > 0;
    return waiting != NULL;
}
