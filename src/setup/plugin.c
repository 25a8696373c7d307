#include "setup/plugin.h"

#include "relay/preflight.h"

const char *plugin_choose(struct site *site, const struct table *table, GString *why,
                          struct error *err)
{
    enum plugin_choice choice = site->config->relay.plugin;
    g_string_assign(why, choice == PLUGIN_AUTO ? "the server offers it" : "relay.plugin says so");
    if (choice == PLUGIN_PGOUTPUT)
        return "pgoutput";
    if ((!table || preflight_table(site->db, table, "wal2json", err)) &&
        preflight_wal2json(site->replication, err))
        return "wal2json";
    if (choice == PLUGIN_WAL2JSON || err->kind != ERROR_OPERATOR)
        return NULL;
    g_string_assign(why, err->text);
    return "pgoutput";
}
