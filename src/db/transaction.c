/* Transactions, and the settings that keep walpost's statements and the application's apart. */
#include "db/db.h"
#include "db/migration.h"

#include <inttypes.h>

/* pg_temp comes last because it would otherwise be searched first, and a handler may fill it. */
#define OWN_PATH "pg_catalog, pg_temp"
#define USE_APPLICATION_PATH "SET LOCAL search_path TO DEFAULT;"

/* Settings that change what a statement means, or how its values are printed. The plugins and table
 * reads must agree on the latter. Compiling a statement costs far more than running any of
 * walpost's. */
static const struct {
    const char *name, *value;
} own_settings[] = {
    {"search_path", OWN_PATH},
    {"standard_conforming_strings", "on"},
    {"array_nulls", "on"},
    {"DateStyle", "'ISO, YMD'"},
    {"TimeZone", "'UTC'"},
    {"bytea_output", "'hex'"},
    {"IntervalStyle", "postgres"},
    {"extra_float_digits", "1"},
    {"jit", "off"},
};

static void append_settings(const struct db *db, GString *sql, const char *set)
{
    for (size_t i = 0; i < G_N_ELEMENTS(own_settings); i++)
        g_string_append_printf(sql, "%s %s = %s;", set, own_settings[i].name,
                               own_settings[i].value);
    /* walpost.fence() reads this. */
    g_string_append_printf(sql, "%s walpost.version = %d;", set, migration_latest_version());
    if (PQserverVersion(db->conn) >= 170000)
        g_string_append_printf(sql, "%s transaction_timeout = 0;", set);
}

void db_append_own_settings(const struct db *db, GString *sql)
{
    append_settings(db, sql, "SET LOCAL");
}

void db_append_session_settings(const struct db *db, GString *sql)
{
    append_settings(db, sql, "SET");
    g_string_append(sql, "SET default_transaction_read_only = off;"
                         "SET default_transaction_isolation = 'read committed';"
                         "SET statement_timeout = 0; SET lock_timeout = 0;"
                         "SET idle_in_transaction_session_timeout = 0;");
    if (PQserverVersion(db->conn) >= 140000)
        g_string_append(sql, "SET idle_session_timeout = 0;");
}

void db_append_application_settings(struct db *db, GString *sql)
{
    db->runs_application_code = true;
    for (size_t i = 0; i < G_N_ELEMENTS(own_settings); i++)
        g_string_append_printf(sql, "SET LOCAL %s TO DEFAULT;", own_settings[i].name);
}

bool db_use_application_path(struct db *db, struct error *err)
{
    db->runs_application_code = true;
    return db_exec(db, err, USE_APPLICATION_PATH);
}

bool db_use_own_path(struct db *db, struct error *err)
{
    return db_exec(db, err, "SET LOCAL search_path = " OWN_PATH);
}

static bool begin(struct db *db, const char *isolation, struct error *err)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "BEGIN ISOLATION LEVEL %s READ WRITE;", isolation);
    db_append_own_settings(db, sql);
    /* The idle limit frees the locks of a process that froze inside a transaction. */
    g_string_append_printf(sql,
                           "SET LOCAL statement_timeout = %" PRId64 ";"
                           "SET LOCAL lock_timeout = %" PRId64 ";"
                           "SET LOCAL idle_in_transaction_session_timeout = '8s';"
                           "SELECT set_config('synchronous_commit', 'on', true)"
                           " WHERE current_setting('synchronous_commit') = 'off'",
                           MIN(db->timeout_ms, G_MAXINT), db->lock_timeout_ms);
    return db_discard(db_finish(db, PQsendQuery(db->conn, sql->str), err));
}

bool db_begin(struct db *db, struct error *err)
{
    return begin(db, "READ COMMITTED", err);
}

bool db_begin_default_isolation(struct db *db, struct error *err)
{
    return begin(db, db->application.isolation, err);
}

bool db_commit(struct db *db, struct error *err)
{
    bool may_fire_triggers =
        db->runs_application_code && PQtransactionStatus(db->conn) == PQTRANS_INTRANS;
    g_autoptr(PGresult) result =
        db_query(db, err, may_fire_triggers ? USE_APPLICATION_PATH "COMMIT" : "COMMIT");
    if (!result)
        return false;
    /* The server answers the COMMIT of a failed transaction with no error, only with this tag. */
    if (strcmp(PQcmdStatus(result), "COMMIT") != 0)
        return FAIL(err, ERROR_TRANSIENT, "PostgreSQL rolled the transaction back at its commit");
    return true;
}

bool db_rollback(struct db *db)
{
    struct error ignored;
    return PQtransactionStatus(db->conn) == PQTRANS_IDLE || db_exec(db, &ignored, "ROLLBACK");
}
