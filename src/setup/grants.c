#include "setup/grants.h"

#include "db/sql.h"
#include "inbox/store/inbox.h"
#include "relay/messages.h"
#include "relay/state.h"
#include "setup/script.h"

/* In this file `to` is the role's name, quoted. */

static void grant_named(GString *out, const struct pattern *pattern, const char *privileges,
                        const char *to)
{
    g_autofree char *table = script_table_name(pattern);
    g_autofree char *schema = script_schema_name(pattern);
    g_string_append_printf(out, "GRANT USAGE ON SCHEMA %s TO %s;\nGRANT %s ON %s TO %s;\n", schema,
                           to, privileges, table, to);
}

static char *like_literal(const char *glob)
{
    g_autofree char *like = sql_like_of_glob(glob);
    return sql_literal(like);
}

static void grant_matching(GString *out, const struct pattern *pattern, const char *privileges,
                           const char *to)
{
    g_autofree char *schema = like_literal(pattern->schema ? pattern->schema : "public");
    g_autofree char *table = like_literal(pattern->table);
    g_autofree char *role = sql_literal(to);
    g_string_append_printf(
        out,
        "-- The tables that match now. Run it again for new ones, or use ALTER DEFAULT "
        "PRIVILEGES.\n"
        "DO $walpost$\nDECLARE\n    found record;\nBEGIN\n"
        "    FOR found IN SELECT schemaname, tablename FROM pg_catalog.pg_tables\n"
        "        WHERE schemaname LIKE %1$s AND tablename LIKE %2$s\n"
        "          AND schemaname !~ '^(pg_|information_schema$|walpost$)'\n    LOOP\n"
        "        EXECUTE format('GRANT USAGE ON SCHEMA %%I TO %%s', found.schemaname, %3$s);\n"
        "        EXECUTE format('GRANT %4$s ON %%I.%%I TO %%s',\n"
        "                       found.schemaname, found.tablename, %3$s);\n"
        "    END LOOP;\nEND\n$walpost$;\n",
        schema, table, role, privileges);
}

static bool grant_outboxes(GString *out, const struct config *config, const char *privileges,
                           const char *to, struct error *err)
{
    if (config->outbox.layout == LAYOUT_MESSAGES)
        return true;
    g_autoptr(GPtrArray) patterns = patterns_parse(config->outbox.table, err);
    if (!patterns)
        return false;
    for (guint i = 0; i < patterns->len; i++) {
        const struct pattern *pattern = patterns->pdata[i];
        (pattern->is_glob ? grant_matching : grant_named)(out, pattern, privileges, to);
    }
    return true;
}

static void grant_state(GString *out, const char *const *tables, const char *to)
{
    g_autofree char *list = g_strjoinv(",\n       ", (char **)tables);
    g_string_append_printf(out, "GRANT SELECT, INSERT, UPDATE, DELETE\n    ON %s\n    TO %s;\n",
                           list, to);
}

static bool grant_inbox(GString *out, const struct config *config, const char *role,
                        struct error *err)
{
    g_autofree char *to = sql_identifier(role);
    g_autoptr(GPtrArray) inbox = script_inbox_table(config, err);
    if (!inbox)
        return false;
    g_string_append(
        out, "\n-- The inbox. A SQL handler runs as this role, so grant what it uses too.\n");
    grant_named(out, inbox->pdata[0], "SELECT, INSERT, UPDATE, DELETE", to);
    inbox_append_grants(out, role);
    return true;
}

/* Only the server knows the signatures, and who owns walpost.emit. */
static void secure_messages(GString *out, const struct config *config)
{
    g_string_append_printf(out,
                           "-- Leaves pg_logical_emit_message to %s. It takes a superuser.\n"
                           "DO $walpost$\nBEGIN\n    EXECUTE coalesce(walpost.message_rights(%s), "
                           "'');\nEND\n$walpost$;\n",
                           config->outbox.trust_all_roles
                               ? "walpost.emit too"
                               : "walpost.emit, so that no other role can forge events",
                           config->outbox.trust_all_roles ? "true" : "false");
}

static bool grant_relay(GString *out, const struct config *config, const char *to,
                        struct error *err)
{
    bool only_reads = config->relay.after_publish == AFTER_KEEP && !config->outbox.status_failed &&
                      !config->outbox.status_skipped && config->outbox.layout != LAYOUT_APPEND;
    g_string_append(out,
                    "\n-- The relay. It needs INSERT only for the events of walpost.schedule.\n");
    if (!grant_outboxes(out, config,
                        only_reads ? "SELECT, INSERT" : "SELECT, INSERT, UPDATE, DELETE", to, err))
        return false;
    grant_state(out, (const char *[]){RELAY_STATE_TABLES, NULL}, to);
    g_string_append_printf(
        out, "-- On Amazon RDS, GRANT rds_replication instead.\nALTER ROLE %s REPLICATION;\n", to);
    if (outbox_config_has_messages(&config->outbox))
        secure_messages(out, config);
    return true;
}

static bool grant_walpost(GString *out, const struct config *config, enum parts parts,
                          const char *role, struct error *err)
{
    g_autofree char *to = sql_identifier(role);
    g_string_append_printf(out,
                           "GRANT SELECT ON walpost.migration TO %1$s;\n"
                           "GRANT INSERT, DELETE ON walpost.feature TO %1$s;\n"
                           "GRANT SELECT, INSERT, UPDATE ON walpost.console_action TO %1$s;\n",
                           to);
    if (parts_have_inbox(parts, config) && !grant_inbox(out, config, role, err))
        return false;
    return !parts_have_outbox(parts, config) || grant_relay(out, config, to, err);
}

static bool grant_producer(GString *out, const struct config *config, const char *to,
                           struct error *err)
{
    if (outbox_config_has_messages(&config->outbox))
        g_string_append_printf(out,
                               "-- Emitting events.\nGRANT EXECUTE ON FUNCTION\n    " EMIT_FUNCTIONS
                               "\n    TO %s;\n",
                               to);
    if (config->outbox.layout == LAYOUT_MESSAGES)
        return true;
    g_string_append(out, "-- Saving, scheduling and cancelling events.\n");
    if (!grant_outboxes(out, config, "INSERT", to, err))
        return false;
    g_string_append_printf(out,
                           "GRANT EXECUTE ON FUNCTION\n"
                           "    walpost.schedule(timestamptz, text, text, text, text, "
                           "anycompatible, text, jsonb, regclass),\n"
                           "    walpost.schedule(timestamptz, text, text, jsonb, text, "
                           "anycompatible, text, jsonb, regclass),\n"
                           "    walpost.cancel(anycompatible, text, regclass)\n    TO %s;\n",
                           to);
    return true;
}

static bool grant_worker(GString *out, const struct config *config,
                         const struct grants_request *request, struct error *err)
{
    for (char *const *name = request->handlers; *name; name++) {
        const struct handler_config *handler = handler_named(config, *name, err);
        if (!handler)
            return FAIL_PREFIX(err, "--handler");
        if (!handler_traits(handler)->is_claimed) {
            error_set(err, ERROR_CONFIG, "--handler: [handler %s] is of kind %s", handler->name,
                      handler_traits(handler)->name);
            return FAIL_HINT(err, "only a handler with kind = worker is run by another role");
        }
    }
    g_string_append(out, "-- Working for these handlers. It gives no access to any table.\n");
    inbox_append_worker_grants(out, request->role, request->handlers);
    return true;
}

bool grants_script(GString *out, const struct config *config, const struct grants_request *request,
                   struct error *err)
{
    bool is_walposts = !request->handlers && !request->application;
    if (!is_walposts && !request->role)
        return FAIL(err, ERROR_CONFIG, "--handler and --application need --role");
    GUARD(db_close) struct db *db = request->role ? NULL : db_open(config, DB_POOLED, err);
    if (!request->role && !db)
        return FAIL_HINT(err, "--role names the role without a connection");
    const char *role = request->role ? request->role : PQuser(db->conn);
    if (is_walposts)
        return grant_walpost(out, config, request->parts, role, err);
    g_autofree char *to = sql_identifier(role);
    if (request->application && !grant_producer(out, config, to, err))
        return false;
    return !request->handlers || grant_worker(out, config, request, err);
}
