#include "inbox/store/inbox.h"

#include "db/migration.h"
#include "db/sql.h"

struct inbox *inbox_load(struct db *db, const struct config *config, struct error *err)
{
    g_autofree char *name = table_qualify(db, config->inbox.table, err);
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
    inbox->table = g_steal_pointer(&table);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    table_free(inbox->table);
    g_free(inbox->literal);
    g_free(inbox);
}

char *inbox_call(const struct inbox *inbox, const char *function, const char *arguments)
{
    return g_strdup_printf("SELECT * FROM walpost.%s(NULL::%s, %s)", function, inbox->name,
                           arguments);
}

char *inbox_find_function(struct db *db, const struct inbox *inbox,
                          const struct handler_config *handler, struct error *err)
{
    g_autofree char *signature = g_strdup_printf("%s(%s)", handler->function, inbox->name);
    g_autoptr(PGresult) found =
        db_query(db, err,
                 "SELECT format('%s.%I', pronamespace::regnamespace, proname),"
                 " prokind = 'f' AND NOT proretset AND provolatile = 'v',"
                 " has_function_privilege(oid, 'EXECUTE')"
                 " FROM pg_proc WHERE oid = to_regprocedure($1)",
                 signature);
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
