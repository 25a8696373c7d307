#include "setup/plugin.h"

#include "relay/preflight.h"

static const struct column *column_with_nan(const struct table *table)
{
    for (int i = 0; table && i < table->column_count; i++) {
        Oid type = table->columns[i].type;
        if (type == TYPE_NUMERIC || type == TYPE_FLOAT4 || type == TYPE_FLOAT8)
            return &table->columns[i];
    }
    return NULL;
}

const char *plugin_choose(struct session *session, const struct table *table, GString *why,
                          struct error *err)
{
    enum plugin_choice choice = session->config->relay.plugin;
    g_string_assign(why, choice == PLUGIN_AUTO ? "the server offers it" : "relay.plugin says so");
    if (choice == PLUGIN_PGOUTPUT)
        return "pgoutput";
    const struct column *lossy = choice == PLUGIN_AUTO ? column_with_nan(table) : NULL;
    if (lossy) {
        g_string_printf(why, "wal2json would turn NaN and infinity in column \"%s\" into NULL",
                        lossy->name);
        return "pgoutput";
    }
    if ((!table || preflight_table(session->db, table, "wal2json", err)) &&
        preflight_wal2json(session->replication, err))
        return "wal2json";
    if (choice == PLUGIN_WAL2JSON || err->kind != ERROR_OPERATOR)
        return NULL;
    g_string_assign(why, err->text);
    return "pgoutput";
}
