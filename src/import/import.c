#include "import/import.h"

#include "import/connect_file.h"
#include "import/steps.h"

static bool check_files(struct draft *draft, const char *connector_path, const char *worker_path,
                        struct error *err)
{
    const char *class = draft_take(draft, CONNECTOR, "connector.class");
    if (!class && draft_peek(draft, CONNECTOR, "\"connector.class\""))
        return FAIL(err, ERROR_CONFIG, "%s has a comment or other text before its JSON object",
                    connector_path);
    if (!class) {
        error_set(err, ERROR_CONFIG, "%s has no connector.class", connector_path);
        return FAIL_HINT(err, "give the connector first, as JSON or Java properties; GET "
                              "/connectors/NAME/config on a worker returns it");
    }
    if (*class == '"' || *class == '\'')
        return FAIL(err, ERROR_CONFIG, "%s has its values in quotes, which Java properties lack",
                    connector_path);
    if (!g_regex_match_simple("^(io.debezium.connector.postgresql.)?Postgres(Connector)?$", class,
                              0, 0))
        return FAIL(err, ERROR_CONFIG,
                    "connector.class: \"%s\" is not Debezium's PostgreSQL connector", class);
    if (worker_path && !draft_peek(draft, WORKER, "bootstrap.servers") &&
        !draft_peek(draft, WORKER, "key.converter") &&
        !draft_peek(draft, WORKER, "value.converter"))
        return FAIL(err, ERROR_CONFIG,
                    "%s is no worker's file: it has no bootstrap.servers and no converter",
                    worker_path);
    return true;
}

struct draft *import_debezium(const char *connector_path, const char *worker_path,
                              struct error *err)
{
    g_autoptr(GHashTable) connector = connect_file_read(connector_path, err);
    if (!connector)
        return NULL;
    g_autoptr(GHashTable) worker = worker_path ? connect_file_read(worker_path, err)
                                               : g_hash_table_new(g_str_hash, g_str_equal);
    if (!worker)
        return NULL;
    GUARD(draft_free) struct draft *draft = draft_new(connector, worker);
    if (!check_files(draft, connector_path, worker_path, err))
        return NULL;
    (void)draft_take(draft, CONNECTOR, "name");
    import_database(draft);
    import_converters(draft);
    import_router(draft, import_table(draft));
    import_kafka(draft);
    import_leftovers(draft);
    return g_steal_pointer(&draft);
}
