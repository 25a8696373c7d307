#include "setup/script.h"

#include "db/migration.h"
#include "db/sql.h"
#include "outbox/patterns.h"
#include "relay/messages.h"
#include "relay/provision.h"
#include "setup/new_outbox.h"
#include "setup/plugin.h"
#include "setup/publication.h"

/* The names in a list are bare, and those that are plain words need no quotes. */
static char *quote_if_needed(const char *name)
{
    if (g_regex_match_simple("^[a-z_][a-z0-9_]*\\z", name, 0, 0))
        return g_strdup(name);
    return sql_identifier(name);
}

char *script_schema_name(const struct pattern *pattern)
{
    return quote_if_needed(pattern->schema ? pattern->schema : "public");
}

char *script_table_name(const struct pattern *pattern)
{
    g_autofree char *schema = script_schema_name(pattern);
    g_autofree char *table = quote_if_needed(pattern->table);
    return g_strconcat(schema, ".", table, NULL);
}

GPtrArray *script_inbox_table(const struct config *config, struct error *err)
{
    g_autoptr(GPtrArray) patterns = patterns_parse(config->inbox.table, err);
    if (patterns && !patterns_are_many(patterns))
        return g_steal_pointer(&patterns);
    error_set(err, ERROR_CONFIG, "\"%s\" is not a table's name", config->inbox.table);
    error_hint(err, "write schema.table, with double quotes as in SQL");
    return NULL;
}

static void append_outboxes(GString *out, const struct config *config, const GPtrArray *patterns)
{
    migration_append(out, "relay", "");
    for (guint i = 0; i < patterns->len; i++) {
        const struct pattern *pattern = patterns->pdata[i];
        if (pattern->is_glob || config->outbox.layout == LAYOUT_MESSAGES)
            continue;
        g_autofree char *table = script_table_name(pattern);
        new_outbox_append(out, config, table);
        migration_append(out, "outbox", table);
    }
}

static void append_publication(GString *out, const struct config *config, const GPtrArray *patterns)
{
    if (patterns_are_many(patterns)) {
        g_string_append(out, "-- For pgoutput, run `walpost init` as the tables' owner, who alone "
                             "can add them to the publication.\n");
        return;
    }
    bool has_table = config->outbox.layout != LAYOUT_MESSAGES;
    g_autofree char *table = has_table ? script_table_name(patterns->pdata[0]) : NULL;
    g_autofree char *script = publication_script(config->relay.publication, table);
    g_string_append_printf(out, "-- For pgoutput. It takes %s.\n%s",
                           has_table ? "the table's owner" : "CREATE on the database", script);
}

bool script_schema(GString *out, const struct config *config, enum parts parts, struct error *err)
{
    g_autoptr(GPtrArray) outboxes = patterns_parse(config->outbox.table, err);
    g_autoptr(GPtrArray) inbox = outboxes ? script_inbox_table(config, err) : NULL;
    if (!inbox)
        return false;
    migration_append(out, "core", "");
    if (parts_have_outbox(parts, config))
        append_outboxes(out, config, outboxes);
    if (parts_have_inbox(parts, config)) {
        g_autofree char *table = script_table_name(inbox->pdata[0]);
        migration_append(out, "inbox", table);
    }
    if (parts_have_outbox(parts, config) && config->relay.plugin != PLUGIN_WAL2JSON)
        append_publication(out, config, outboxes);
    return true;
}

static void append_slots(GString *out, const struct session *session, const char *table,
                         const char *plugin)
{
    const struct names *names = &session->names;
    g_autofree char *outbox = sql_literal(table);
    g_autofree char *publication =
        sql_literal(strcmp(plugin, "pgoutput") == 0 ? names->publication : NULL);
    g_string_append_printf(
        out,
        "SELECT walpost.enlist('%1$s', %2$s, '%3$s', %4$s, '%5$s', false, NULL, NULL)\n"
        "WHERE NOT EXISTS (SELECT FROM walpost.relay WHERE slot = '%1$s')\n"
        "  AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '%1$s');\n\n"
        "SELECT pg_create_logical_replication_slot('%1$s', '%3$s'%6$s)\n"
        "FROM walpost.relay WHERE slot = '%1$s' AND owed IS NOT NULL\n"
        "  AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '%1$s');\n\n",
        names->slot, outbox, plugin, publication, backfill_name(session->config->relay.backfill),
        PQserverVersion(session->db->conn) >= 170000 ? ", failover => true" : "");
}

/* Sets `outboxes` to NULL where the table is still to be made. */
static char *find_only_table(struct session *session, struct outboxes **outboxes, struct error *err)
{
    if (session->config->outbox.layout == LAYOUT_MESSAGES)
        return g_strdup(
            "walpost.relay_table"); /* as in the record of any slot without an only table */
    g_autoptr(GPtrArray) patterns = patterns_parse(session->config->outbox.table, err);
    if (!patterns)
        return NULL;
    if (patterns_are_many(patterns)) {
        error_set(err, ERROR_CONFIG,
                  "--print slot serves one table, and outbox.table stands for many");
        error_hint(err, "run `walpost init` as a role with REPLICATION");
        return NULL;
    }
    g_auto(GStrv) names = outboxes_named(session->db, session->config, err);
    if (!names)
        return NULL;
    *outboxes = outboxes_load(session->db, session->config, err);
    if (!*outboxes && strcmp(err->sqlstate, "42P01") != 0)
        return NULL;
    return g_strdup(names[0]);
}

bool script_slot(GString *out, const struct config *config, struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    g_autofree char *table = session ? find_only_table(session, &session->outboxes, err) : NULL;
    if (!table)
        return false;
    const struct outbox *outbox = session->outboxes ? session->outboxes->items[0] : NULL;
    /* The role may still be waiting for its grants, and then cannot ask about wal2json. */
    g_autoptr(GString) why =
        g_string_new("relay.plugin says so, or the role cannot ask about wal2json");
    const char *plugin = config->relay.plugin == PLUGIN_WAL2JSON ? "wal2json" : "pgoutput";
    if (config->relay.plugin == PLUGIN_AUTO && session_connect(session, err))
        plugin = plugin_for_session(session, why, err);
    if (!plugin || !messages_check_plugin(session->db, config, plugin, err))
        return false;
    g_string_append_printf(out,
                           "-- Run this after the schema, outside any transaction, as a role with "
                           "REPLICATION.\n-- It uses %s: %s.\n\n",
                           plugin, g_strdelimit(why->str, "\r\n", ' '));
    append_slots(out, session, table, plugin);

    /* Where the rows cannot be listed here, the first relay does it. */
    const char *slot = session->names.slot;
    if (outbox) {
        g_autofree char *list = provision_list_sql(outbox, slot, config->relay.backfill);
        g_string_append_printf(out, "BEGIN;\n%s;\nSELECT walpost.listed('%s');\nCOMMIT;\n", list,
                               slot);
    } else if (config->outbox.layout == LAYOUT_MESSAGES) {
        g_string_append_printf(out, "SELECT walpost.listed('%s');\n", slot);
    } else {
        g_string_append_printf(
            out, "SELECT walpost.listed('%s') WHERE NOT EXISTS (SELECT FROM %s);\n", slot, table);
    }
    if (outbox_config_has_messages(&config->outbox)) {
        g_autofree char *turn_on = messages_turn_on_sql(config, slot);
        g_string_append_printf(out, "%s;\n", turn_on);
    }
    return true;
}
