#include "setup/script.h"

#include "db/migration.h"
#include "db/sql.h"
#include "inbox/store/inbox.h"
#include "relay/provision.h"
#include "setup/plugin.h"
#include "setup/publication.h"

#define IDENTIFIER "(\"(?:[^\"]|\"\")+\"|[[:alpha:]_][[:alnum:]_$]*)"

/* What table_qualify() gives for all but odd names, with no database to ask. `schema` may be NULL.
 */
static char *qualify(const char *name, char **schema, struct error *err)
{
    g_autoptr(GRegex) form = g_regex_new("^(?:" IDENTIFIER "\\.)?" IDENTIFIER "\\z", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, name, 0, &match)) {
        error_set(err, ERROR_CONFIG, "\"%s\" is not a table's name", name);
        error_hint(err, "write schema.table, with double quotes as in SQL");
        return NULL;
    }
    g_auto(GStrv) parts = g_match_info_fetch_all(match);
    for (int i = 1; i <= 2; i++) {
        for (char *letter = parts[i]; *parts[i] != '"' && *letter; letter++)
            *letter = g_ascii_tolower(*letter);
    }
    const char *schema_name = *parts[1] ? parts[1] : "public";
    if (schema)
        *schema = g_strdup(schema_name);
    return g_strconcat(schema_name, ".", parts[2], NULL);
}

bool script_schema(GString *out, const struct config *config, enum parts parts, struct error *err)
{
    g_autofree char *outbox = qualify(config->outbox.table, NULL, err);
    g_autofree char *inbox = outbox ? qualify(config->inbox.table, NULL, err) : NULL;
    if (!inbox)
        return false;
    migration_append(out, "core", "");
    if (parts_have_outbox(parts, config)) {
        migration_append(out, "outbox", outbox);
        migration_append(out, "relay", "");
    }
    if (parts_have_inbox(parts, config))
        migration_append(out, "inbox", inbox);
    if (parts_have_outbox(parts, config) && config->relay.plugin != PLUGIN_WAL2JSON) {
        g_autofree char *script = publication_script(config->relay.publication, outbox);
        g_string_append_printf(out, "-- For pgoutput. It takes the table's owner.\n%s", script);
    }
    return true;
}

static bool grant_table(GString *out, const char *name, const char *privileges, const char *role,
                        struct error *err)
{
    g_autofree char *schema = NULL;
    g_autofree char *table = qualify(name, &schema, err);
    if (table)
        g_string_append_printf(out, "GRANT USAGE ON SCHEMA %s TO %s;\nGRANT %s ON %s TO %s;\n",
                               schema, role, privileges, table, role);
    return table != NULL;
}

static void grant_state(GString *out, const char *tables, const char *role)
{
    g_string_append_printf(out, "GRANT SELECT, INSERT, UPDATE, DELETE\n    ON %s\n    TO %s;\n",
                           tables, role);
}

bool script_grants(GString *out, const struct config *config, enum parts parts, const char *role,
                   struct error *err)
{
    GUARD(db_close) struct db *db = role ? NULL : db_open(config, DB_POOLED, err);
    if (!role && !db)
        return FAIL_HINT(err, "--role names the role without a connection");
    g_autofree char *to = sql_identifier(role ? role : PQuser(db->conn));
    g_string_append_printf(out, "GRANT SELECT ON walpost.migration TO %s;\n", to);
    if (parts_have_inbox(parts, config)) {
        g_string_append(
            out, "\n-- The inbox. A SQL handler runs as this role, so grant what it uses too.\n");
        if (!grant_table(out, config->inbox.table, "SELECT, INSERT, UPDATE, DELETE", to, err))
            return false;
        inbox_append_grants(out, role ? role : PQuser(db->conn));
    }
    if (!parts_have_outbox(parts, config))
        return true;
    bool only_reads = config->relay.after_publish == AFTER_KEEP && !config->outbox.status_failed;
    g_string_append(out, "\n-- The relay.\n");
    if (!grant_table(out, config->outbox.table, only_reads ? "SELECT" : "SELECT, UPDATE, DELETE",
                     to, err))
        return false;
    grant_state(out,
                "walpost.relay, walpost.backlog, walpost.waypoint, walpost.parked, walpost.swept, "
                "walpost.discarded",
                to);
    g_string_append_printf(out,
                           "-- On Amazon RDS, GRANT rds_replication instead.\n"
                           "ALTER ROLE %s REPLICATION;\n",
                           to);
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

bool script_slot(GString *out, const struct config *config, struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    g_autofree char *table = session ? table_qualify(session->db, config->outbox.table, err) : NULL;
    if (!table)
        return false;
    session->outbox = outbox_load(session->db, config, err);
    if (!session->outbox && strcmp(err->sqlstate, "42P01") != 0)
        return false;
    /* The role may still be waiting for its grants, and then cannot ask about wal2json. */
    g_autoptr(GString) why =
        g_string_new("relay.plugin says so, or the role cannot ask about wal2json");
    const char *plugin = config->relay.plugin == PLUGIN_WAL2JSON ? "wal2json" : "pgoutput";
    if (config->relay.plugin == PLUGIN_AUTO && session_connect(session, err))
        plugin = plugin_choose(session, session->outbox ? session->outbox->table : NULL, why, err);
    if (!plugin)
        return false;
    g_string_append_printf(out,
                           "-- Run this after the schema, outside any transaction, as a role with "
                           "REPLICATION.\n-- It uses %s: %s.\n\n",
                           plugin, g_strdelimit(why->str, "\r\n", ' '));
    append_slots(out, session, table, plugin);

    /* Where the rows cannot be listed here, the first relay does it. */
    const char *slot = session->names.slot;
    if (session->outbox) {
        g_autofree char *list = provision_list_sql(session->outbox, slot, config->relay.backfill);
        g_string_append_printf(out, "BEGIN;\n%s;\nSELECT walpost.listed('%s');\nCOMMIT;\n", list,
                               slot);
    } else {
        g_string_append_printf(
            out, "SELECT walpost.listed('%s') WHERE NOT EXISTS (SELECT FROM %s);\n", slot, table);
    }
    return true;
}
