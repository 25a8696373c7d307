#include "replication/slot.h"

#include "replication/quote.h"

/* Going through JSON reads the columns that only newer servers have. */
const char slot_query[] =
    "SELECT plugin, database, active_pid, restart_lsn, confirmed_flush_lsn,"
    " wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,"
    " to_jsonb(s) @> '{\"failover\": true}'"
    " FROM pg_replication_slots s WHERE slot_name = $1";

struct slot slot_of(const PGresult *result)
{
    struct slot slot = {.exists = PQntuples(result) > 0};
    if (!slot.exists)
        return slot;
    g_strlcpy(slot.plugin, PQgetvalue(result, 0, 0), sizeof slot.plugin);
    g_strlcpy(slot.database, PQgetvalue(result, 0, 1), sizeof slot.database);
    slot.holder = (int)g_ascii_strtoll(PQgetvalue(result, 0, 2), NULL, 10);
    lsn_parse(PQgetvalue(result, 0, 3), (size_t)PQgetlength(result, 0, 3), &slot.restart_lsn);
    lsn_parse(PQgetvalue(result, 0, 4), (size_t)PQgetlength(result, 0, 4), &slot.confirmed_lsn);
    slot.invalidated = *PQgetvalue(result, 0, 5) == 't';
    slot.failover = *PQgetvalue(result, 0, 6) == 't';
    return slot;
}

char *slot_create_command(const char *name, const char *plugin, int server_version)
{
    g_autofree char *identifier = quote_with("\"", name);
    return g_strdup_printf("CREATE_REPLICATION_SLOT %s LOGICAL %s %s", identifier, plugin,
                           server_version >= 170000 ? "(SNAPSHOT 'export', FAILOVER)"
                                                    : "EXPORT_SNAPSHOT");
}

char *slot_start_command(const char *name, lsn_t start, char *const *options)
{
    g_autofree char *identifier = quote_with("\"", name);
    GString *command = g_string_new(NULL);
    g_string_printf(command, "START_REPLICATION SLOT %s LOGICAL %s (", identifier,
                    lsn_text(start).text);
    for (char *const *pair = options; *pair; pair += 2) {
        g_autofree char *value = quote_with("'", pair[1]);
        g_string_append_printf(command, "\"%s\" %s%s", pair[0], value, pair[2] ? ", " : ")");
    }
    return g_string_free(command, FALSE);
}

bool slot_advances_safely(int server_version)
{
    static const int first_fixed[] = {130021, 140018, 150013, 160009, 170005};
    for (size_t i = 0; i < G_N_ELEMENTS(first_fixed); i++) {
        if (server_version / 10000 == first_fixed[i] / 10000)
            return server_version >= first_fixed[i];
    }
    return true;
}
