#include "relay/messages.h"

#include "db/sql.h"

static const char *other_prefix(const struct config *config)
{
    return config->debezium.message_prefix ? config->debezium.message_prefix : "";
}

bool messages_read_state(struct db *db, const char *slot, struct message_state *state,
                         struct error *err)
{
    g_autoptr(PGresult) row =
        db_query(db, err,
                 "SELECT messages IS NOT NULL, messages <> '', emit IS NOT NULL, emit = 'default'"
                 " FROM (VALUES (1)) one LEFT JOIN walpost.relay ON slot = $1",
                 slot);
    if (!row)
        return false;
    *state = (struct message_state){db_bool(row, 0, 0), db_bool(row, 0, 1), db_bool(row, 0, 2),
                                    db_bool(row, 0, 3)};
    return true;
}

bool messages_check_none_ignored(struct db *db, const struct config *config, const char *slot,
                                 struct error *err)
{
    struct message_state state;
    if (!messages_read_state(db, slot, &state, err))
        return false;
    const char *lacking = NULL;
    if (state.is_on && !outbox_config_has_messages(&config->outbox))
        lacking = "outbox.messages = true";
    else if (state.has_debezium && !config->debezium.message_prefix)
        lacking = "debezium.message_prefix";
    if (!lacking)
        return true;
    error_set(err, ERROR_OPERATOR, "slot \"%s\" carries messages, which would be lost without %s",
              slot, lacking);
    return FAIL_HINT(err, "set it; to turn them off, run `walpost drop` with it and then `walpost "
                          "init` without");
}

bool messages_check_plugin(const struct db *db, const struct config *config, const char *plugin,
                           struct error *err)
{
    if (!outbox_config_has_messages(&config->outbox) || strcmp(plugin, "pgoutput") != 0 ||
        PQserverVersion(db->conn) >= 140000)
        return true;
    error_set(err, ERROR_OPERATOR, "pgoutput passes messages on only from PostgreSQL 14");
    return FAIL_HINT(err, "upgrade the server, or make the slot with relay.plugin = wal2json");
}

PGresult *messages_find_rights(struct db *db, const struct config *config, struct error *err)
{
    return db_query(db, err, "SELECT walpost.message_rights($1)",
                    config->outbox.trust_all_roles ? "true" : "false");
}

bool messages_check_rights(struct db *db, const struct config *config, struct error *err)
{
    if (!outbox_config_has_messages(&config->outbox))
        return true;
    g_autoptr(PGresult) needed = messages_find_rights(db, config, err);
    if (!needed)
        return false;
    const char *sql = db_text(needed, 0, 0);
    if (!sql)
        return true;
    if (!g_str_has_prefix(sql, "REVOKE")) {
        error_set(err, ERROR_OPERATOR, "the owner of walpost.emit may not write messages");
        return FAIL_HINT(err, "have a superuser run `%s` in this database", sql);
    }
    error_set(err, ERROR_OPERATOR,
              "every role may call pg_logical_emit_message, and so could forge events");
    return FAIL_HINT(err,
                     "have a superuser run `%s` in this database; where nobody can, set "
                     "outbox.trust_all_roles = true",
                     sql);
}

bool messages_check_ready(struct db *db, const struct config *config, const char *slot,
                          struct error *err)
{
    struct message_state state;
    if (!outbox_config_has_messages(&config->outbox))
        return true;
    if (!messages_read_state(db, slot, &state, err))
        return false;
    if (state.is_on)
        return messages_check_rights(db, config, err);
    error_set(err, ERROR_OPERATOR, "slot \"%s\" is not set up for messages", slot);
    return FAIL_HINT(err, "run `walpost init`");
}

char *messages_turn_on_sql(const struct config *config, const char *slot)
{
    g_autofree char *prefix = sql_literal(other_prefix(config));
    return g_strdup_printf("CALL walpost.take_messages('%s', %s)", slot, prefix);
}

/* Another prefix may count a transaction's events otherwise, so one that is partly settled is then
 * sent whole again. */
bool messages_take_over(struct db *db, const struct config *config, const char *slot,
                        struct error *err)
{
    if (!outbox_config_has_messages(&config->outbox))
        return true;
    return db_exec(db, err,
                   "UPDATE walpost.relay SET messages = $2, messages_epoch = epoch,"
                   " ordinal = CASE WHEN messages = $2 THEN ordinal ELSE 0 END"
                   " WHERE slot = $1 AND (messages = '' OR messages <> '' AND $2 <> '')",
                   slot, other_prefix(config));
}

bool messages_set_emit(struct db *db, const char *slot, struct message_state state,
                       struct error *err)
{
    const char *choice = state.is_default ? "default" : "named";
    return db_exec(db, err, "UPDATE walpost.relay SET emit = $2 WHERE slot = $1", slot,
                   state.takes_emit ? choice : NULL);
}
