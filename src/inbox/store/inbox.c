#include "inbox/store/inbox.h"

#include "base/log.h"
#include "db/migration.h"
#include "db/sql.h"
#include "inbox/store/registry.h"
#include "outbox/names.h"

const char *const inbox_state_tables[] = {
    "walpost.inbox_claim",    "walpost.inbox_offset",
    "walpost.inbox_rejected", "walpost.inbox_state",
    "walpost.inbox_handler",  "walpost.inbox_handler_state",
    "walpost.inbox_task",     "walpost.inbox_lease",
    "walpost.inbox_outcome",  "walpost.inbox_attempt",
    "walpost.inbox_finished", "walpost.inbox_position",
    "walpost.inbox_batch",    NULL,
};

char *inbox_resolve_name(struct db *db, const struct config *config, struct error *err)
{
    g_autofree char *qualified = table_qualify(db, config->inbox.table, err);
    if (!qualified)
        return NULL;
    g_autoptr(PGresult) found = db_query(
        db, err,
        "SELECT format('%I.%I', nspname, relname) FROM parse_ident($1) parts, pg_class c"
        " JOIN pg_namespace n ON n.oid = relnamespace, array_position($2::name[], nspname) place,"
        " LATERAL (SELECT nspname = 'public' AND EXISTS (SELECT FROM pg_attribute"
        " WHERE attrelid = c.oid AND attname = 'run_alone')) installed(is_installed)"
        " WHERE cardinality(parts) = 1 AND relname = parts[1]::name AND relkind IN ('r', 'p')"
        " AND (is_installed OR place IS NOT NULL) ORDER BY is_installed DESC, place LIMIT 1",
        config->inbox.table, db->application.schemas);
    if (!found)
        return NULL;
    return g_strdup(PQntuples(found) > 0 ? db_text(found, 0, 0) : qualified);
}

struct inbox *inbox_load(struct db *db, const struct config *config, struct error *err)
{
    g_autofree char *name = inbox_resolve_name(db, config, err);
    if (!name || !migration_check(db, "inbox", name, err) ||
        !db_exec(db, err, "SELECT walpost.inbox_check($1)", name))
        return NULL;
    GUARD(table_free) struct table *table = table_load(db, name, err);
    if (!table)
        return NULL;
    struct inbox *inbox = g_new0(struct inbox, 1);
    inbox->config = config;
    inbox->name = table->sql_name;
    inbox->literal = sql_literal(table->sql_name);
    inbox->payload_type = table->columns[table_find_column(table, "payload")].sql_type;
    if (sink_kind_of(config)->runs_handlers)
        inbox->relay_slot = g_strdup(names_resolve(config, db->database).slot);
    inbox->table = g_steal_pointer(&table);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    table_free(inbox->table);
    g_free(inbox->literal);
    g_free(inbox->relay_slot);
    g_free(inbox);
}

GArray *inbox_find_faults(struct db *db, const struct inbox *inbox, struct error *err)
{
    const struct config *config = inbox->config;
    bool stores = inbox->relay_slot || config->inbox.topics[0];
    g_autoptr(PGresult) rows = db_query(db, err, "SELECT * FROM walpost.inbox_faults($1, $2)",
                                        inbox->name, stores ? "t" : "f");
    if (!rows)
        return NULL;
    GArray *faults = g_array_new(FALSE, FALSE, sizeof(struct error));
    struct error fault;
    for (int row = 0; row < PQntuples(rows); row++) {
        error_set(&fault, ERROR_OPERATOR, "%s", db_text(rows, row, 0));
        error_hint(&fault, "%s", db_text(rows, row, 1));
        g_array_append_val(faults, fault);
    }
    for (guint i = 0; i < config->handlers->len; i++) {
        if (!handler_check_reachable(config, config->handlers->pdata[i], &fault))
            g_array_append_val(faults, fault);
    }
    return faults;
}

bool inbox_warn_of_faults(struct db *db, const struct inbox *inbox, struct error *err)
{
    g_autoptr(GArray) faults = inbox_find_faults(db, inbox, err);
    for (guint i = 0; faults && i < faults->len; i++)
        log_failure(LOG_WARNING, &g_array_index(faults, struct error, i));
    return faults != NULL;
}

bool inbox_set_up(struct db *db, const struct config *config, struct error *err)
{
    GUARD(inbox_free) struct inbox *inbox = inbox_load(db, config, err);
    if (!inbox || !inbox_warn_of_faults(db, inbox, err))
        return false;
    for (guint i = 0; i < config->handlers->len; i++) {
        if (handler_traits(config->handlers->pdata[i])->is_claimed)
            return registry_add(db, inbox, true, err);
    }
    return true;
}

void inbox_append_grants(GString *out, const char *role)
{
    g_autofree char *to = sql_identifier(role);
    g_autofree char *tables = g_strjoinv(",\n       ", (char **)inbox_state_tables);
    g_string_append_printf(out, "GRANT SELECT, INSERT, UPDATE, DELETE\n    ON %s\n    TO %s;\n",
                           tables, to);
    /* The functions exist once for each inbox table, so the catalogue has to list them. */
    g_autofree char *name = sql_literal(to);
    g_string_append_printf(out,
                           "DO $walpost$ BEGIN\n"
                           "    EXECUTE (SELECT 'GRANT EXECUTE ON FUNCTION ' || "
                           "string_agg(oid::regprocedure::text, ', ')\n"
                           "             FROM pg_proc WHERE pronamespace = 'walpost'::regnamespace "
                           "AND proname ~ '^inbox_')\n"
                           "            || ' TO ' || %s;\n"
                           "END $walpost$;\n",
                           name);
}

void inbox_append_worker_grants(GString *out, const char *role, char *const *handlers)
{
    g_autofree char *to = sql_identifier(role);
    g_autofree char *name = sql_literal(role);
    g_string_append_printf(
        out,
        "GRANT EXECUTE\n    ON FUNCTION walpost.claim, walpost.ack, walpost.ack_all, "
        "walpost.fail, walpost.extend\n    TO %s;\n",
        to);
    for (; *handlers; handlers++) {
        g_autofree char *handler = sql_literal(*handlers);
        g_string_append_printf(out,
                               "INSERT INTO walpost.inbox_worker (role, handler) VALUES (%s, %s)"
                               " ON CONFLICT DO NOTHING;\n",
                               name, handler);
    }
}

char *inbox_call(const struct inbox *inbox, const char *function, const char *arguments)
{
    return g_strdup_printf("SELECT * FROM walpost.%s(NULL::%s%s%s)", function, inbox->name,
                           arguments ? ", " : "", arguments ? arguments : "");
}

/* The name is the application's, so its search_path finds it. */
static PGresult *describe_function(struct db *db, const char *signature, struct error *err)
{
    if (!db_begin(db, err) || !db_use_application_path(db, err))
        return NULL;
    PGresult *found = db_query(
        db, err,
        "SELECT pronamespace::regnamespace::text || '.' || quote_ident(proname),"
        " prokind = 'f' AND NOT proretset AND provolatile = 'v',"
        " has_function_privilege(oid, 'EXECUTE'), to_regprocedure($1) IS NULL FROM "
        "pg_catalog.pg_proc"
        " WHERE oid = coalesce(to_regprocedure($1), to_regprocedure(left($1, -1) || '[])'))",
        signature);
    db_rollback(db);
    return found;
}

char *inbox_find_function(struct db *db, const struct inbox *inbox,
                          const struct handler_config *handler, struct error *err)
{
    return inbox_find_function_kind(db, inbox, handler, &(bool){false}, err);
}

char *inbox_find_function_kind(struct db *db, const struct inbox *inbox,
                               const struct handler_config *handler, bool *takes_batch,
                               struct error *err)
{
    g_autofree char *signature = g_strdup_printf("%s(%s)", handler->function, inbox->name);
    g_autoptr(PGresult) found = describe_function(db, signature, err);
    *takes_batch = found && PQntuples(found) > 0 && db_bool(found, 0, 3);
    if (*takes_batch) {
        g_free(signature);
        signature = g_strdup_printf("%s(%s[])", handler->function, inbox->name);
    }
    if (!found) {
        if (err->kind != ERROR_TRANSIENT && strcmp(err->sqlstate, "42501") != 0)
            error_set(err, ERROR_CONFIG, "\"%s\" is not a function's name", handler->function);
    } else if (PQntuples(found) == 0) {
        error_set(err, ERROR_CONFIG, "function %s does not exist", signature);
        error_hint(err, "CREATE FUNCTION %s(event %s) RETURNS void ...", handler->function,
                   inbox->name);
    } else if (!db_bool(found, 0, 1)) {
        error_set(err, ERROR_CONFIG, "%s is not a VOLATILE function that returns void or one value",
                  signature);
    } else if (!db_bool(found, 0, 2)) {
        error_set(err, ERROR_OPERATOR, "permission denied for function %s", signature);
        g_autofree char *role = sql_identifier(PQuser(db->conn));
        error_hint(err, "run `GRANT EXECUTE ON FUNCTION %s TO %s`", signature, role);
    } else {
        return g_strdup(db_text(found, 0, 0));
    }
    error_prefix(err, "[handler %s]", handler->name);
    return NULL;
}

bool inbox_notify(struct db *db, const struct inbox *inbox, struct error *err)
{
    return db_exec(db, err, "SELECT pg_notify('" INBOX_CHANNEL "', $1)", inbox->name);
}
