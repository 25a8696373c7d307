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
        return FAIL_HINT(err, "give the connector first, as JSON, YAML or Java properties; GET "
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

static GHashTable *read_worker(const char *path, struct error *err)
{
    GUARD(connect_file_free) struct connect_file *file = connect_file_read(path, err);
    if (!file)
        return NULL;
    return g_hash_table_ref(g_hash_table_size(file->worker) ? file->worker : file->settings);
}

static void warn_of_server_differences(struct draft *draft)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(draft->settings[CONNECTOR]);
    for (const GList *key = keys; key; key = key->next) {
        if (g_str_has_suffix(key->data, ".table.field.event.timestamp") ||
            (g_str_has_suffix(key->data, ".placement") &&
             strstr(draft_peek(draft, CONNECTOR, key->data), ":partition")))
            draft_warn(draft, CONNECTOR, key->data,
                       "walpost applies a record's partition and timestamp, which Debezium "
                       "Server's Kafka sink may have dropped; check it");
    }
}

struct draft *import_debezium(const char *connector_path, const char *worker_path,
                              struct error *err)
{
    GUARD(connect_file_free) struct connect_file *file = connect_file_read(connector_path, err);
    if (!file)
        return NULL;
    if (worker_path && file->is_debezium_server) {
        error_set(err, ERROR_CONFIG, "%s is Debezium Server's file, which has no worker",
                  connector_path);
        error_hint(err, "leave out %s", worker_path);
        return NULL;
    }
    g_autoptr(GHashTable) worker =
        worker_path ? read_worker(worker_path, err) : g_hash_table_ref(file->worker);
    if (!worker)
        return NULL;
    GUARD(draft_free) struct draft *draft = draft_new(file, worker);
    if (!check_files(draft, connector_path, worker_path, err))
        return NULL;
    (void)draft_take(draft, CONNECTOR, "name");
    import_database(draft);
    const char *header_converter = import_header_converter(draft);
    const char *topic_prefix = import_context(draft);
    import_tables(draft, topic_prefix, import_transforms(draft, header_converter));
    import_converters(draft);
    import_kafka(draft);
    import_topic_creation(draft);
    if (file->is_debezium_server)
        warn_of_server_differences(draft);
    import_leftovers(draft);
    return g_steal_pointer(&draft);
}
