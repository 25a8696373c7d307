#include "outbox/outbox.h"

#include "db/sql.h"

/* A column that may be missing, unless the user named it. */
static bool find_optional(const struct outbox *outbox, const char *key, const char *name,
                          int *index, struct error *err)
{
    *index = -1;
    if (!name || (!config_is_set(outbox->config, "outbox", key) &&
                  table_find_column(outbox->table, name) < 0))
        return true;
    g_autofree char *option = g_strconcat("outbox.", key, NULL);
    *index = table_require_column(outbox->table, name, option, err);
    return *index >= 0;
}

static bool find_columns(struct outbox *outbox, struct error *err)
{
    const struct outbox_config *names = &outbox->config->outbox;
    struct layout *layout = &outbox->layout;
    layout->table = outbox->table;
    layout->id = table_require_column(outbox->table, names->id_column, "outbox.id_column", err);
    if (layout->id < 0)
        return false;
    layout->payload =
        table_require_column(outbox->table, names->payload_column, "outbox.payload_column", err);
    return layout->payload >= 0 &&
           find_optional(outbox, "key_column", names->key_column, &layout->key, err) &&
           find_optional(outbox, "type_column", names->type_column, &layout->type, err) &&
           find_optional(outbox, "time_column", names->time_column, &layout->time, err) &&
           find_optional(outbox, "status_column", names->status_column, &outbox->status, err);
}

static bool choose_source(struct outbox *outbox, const char *database, struct error *err)
{
    const struct relay_config *relay = &outbox->config->relay;
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    outbox->source = g_strdup(relay->source ? relay->source : database);
    if (relay->source || id->type == TYPE_UUID || relay->format == FORMAT_DEBEZIUM)
        return true;
    error_set(err, ERROR_CONFIG, "relay.source must be set, because the ids in %s are %s, not uuid",
              outbox->table->sql_name, id->sql_type);
    return FAIL_HINT(err, "inboxes tell such events apart by source and id, so give each outbox a "
                          "name of its own, such as its service's");
}

static char *status_is(const struct outbox *outbox, const char *value)
{
    g_autofree char *literal = sql_literal(value);
    return g_strdup_printf("%s %s %s", outbox_column(outbox, outbox->status)->sql_name,
                           value ? "=" : "IS", literal);
}

static bool describe_status(struct outbox *outbox, struct db *db, struct error *err)
{
    const struct config *config = outbox->config;
    outbox->after_publish = config->relay.after_publish;
    if (outbox->after_publish == AFTER_AUTO)
        outbox->after_publish = outbox->status >= 0 ? AFTER_MARK : AFTER_KEEP;
    if (outbox->status < 0) {
        outbox->is_pending = g_strdup("true");
        outbox->is_sent = g_strdup("false");
        if (outbox->after_publish != AFTER_MARK && !config->outbox.status_failed &&
            !config_is_set(config, "outbox", "status_sent") &&
            !config_is_set(config, "outbox", "status_pending"))
            return true;
        error_set(err, ERROR_CONFIG, "rows of %s cannot be marked: it has no status column",
                  outbox->table->sql_name);
        return FAIL_HINT(err, "set outbox.status_column, or remove the status values and "
                              "relay.after_publish = mark");
    }
    outbox->is_pending = status_is(outbox, config->outbox.status_pending);
    outbox->is_sent = status_is(outbox, config->outbox.status_sent);

    /* Any text fits a text column, so the boolean defaults would quietly match no row. */
    const struct column *status = outbox_column(outbox, outbox->status);
    bool fits = status->type == TYPE_BOOL || (config_is_set(config, "outbox", "status_pending") &&
                                              config_is_set(config, "outbox", "status_sent"));
    g_autofree char *cast =
        g_strdup_printf("SELECT $1::%1$s, $2::%1$s, $3::%1$s", status->sql_type);
    if (!fits)
        error_set(err, ERROR_CONFIG, "it is %s, not boolean", status->sql_type);
    else if (db_exec(db, err, cast, config->outbox.status_pending, config->outbox.status_sent,
                     config->outbox.status_failed))
        return true;
    if (err->kind == ERROR_TRANSIENT)
        return false;
    err->kind = ERROR_CONFIG;
    error_hint(err, "set outbox.status_pending, status_sent and status_failed to its values");
    return FAIL_PREFIX(err, "the status values do not fit column \"%s\"", status->name);
}

static char *select_list(const struct table *table)
{
    GString *list = g_string_new(NULL);
    for (int i = 0; i < table->column_count; i++)
        g_string_append_printf(list, "%so.%s", i ? ", " : "", table->columns[i].sql_name);
    return g_string_free(list, FALSE);
}

struct outbox *outbox_load(struct db *db, const struct config *config, struct error *err)
{
    struct table *table = table_load(db, config->outbox.table, err);
    if (!table)
        return NULL;
    GUARD(outbox_free) struct outbox *outbox = g_new0(struct outbox, 1);
    outbox->config = config;
    outbox->table = table;
    outbox->select_list = select_list(table);
    if (!find_columns(outbox, err) || !choose_source(outbox, db->database, err) ||
        !describe_status(outbox, db, err))
        return NULL;
    return g_steal_pointer(&outbox);
}

void outbox_free(struct outbox *outbox)
{
    table_free(outbox->table);
    g_free(outbox->source);
    g_free(outbox->is_pending);
    g_free(outbox->is_sent);
    g_free(outbox->select_list);
    g_free(outbox);
}

/* Deletes the rows where `status` is NULL. */
static bool change_rows(struct db *db, const struct outbox *outbox, const char *status,
                        const GString *ids, struct error *err)
{
    if (strcmp(ids->str, "{}") == 0)
        return true;
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    g_autofree char *assignment = status ? status_is(outbox, status) : NULL;
    g_autofree char *sql =
        status ? g_strdup_printf("UPDATE %s SET %s WHERE %s = ANY ($1::%s[])",
                                 outbox->table->sql_name, assignment, id->sql_name, id->sql_type)
               : g_strdup_printf("DELETE FROM %s WHERE %s = ANY ($1::%s[])",
                                 outbox->table->sql_name, id->sql_name, id->sql_type);
    return db_exec(db, err, sql, ids->str) ||
           FAIL_PREFIX(err, "could not %s rows of %s", status ? "mark" : "delete",
                       outbox->table->sql_name);
}

bool outbox_settle_sent(struct db *db, const struct outbox *outbox, const GString *ids,
                        struct error *err)
{
    const char *status = outbox->config->outbox.status_sent;
    return outbox->after_publish == AFTER_KEEP ||
           change_rows(db, outbox, outbox->after_publish == AFTER_MARK ? status : NULL, ids, err);
}

bool outbox_settle_failed(struct db *db, const struct outbox *outbox, const GString *ids,
                          struct error *err)
{
    const char *status = outbox->config->outbox.status_failed;
    return !status || change_rows(db, outbox, status, ids, err);
}
