#include "relay/preflight.h"

#include "db/sql.h"

bool preflight_server(struct db *db, struct error *err)
{
    if (PQserverVersion(db->conn) < 130000)
        return FAIL(err, ERROR_OPERATOR, "walpost needs PostgreSQL 13 or later");
    g_autoptr(PGresult) level = db_query(db, err, "SHOW wal_level");
    if (!level || strcmp(db_text(level, 0, 0), "logical") == 0)
        return level != NULL;
    error_set(err, ERROR_OPERATOR, "wal_level is %s, not logical", db_text(level, 0, 0));
    return FAIL_HINT(err, "run `ALTER SYSTEM SET wal_level = logical` and restart PostgreSQL");
}

struct db *preflight_connect(const struct config *config, struct error *err)
{
    struct db *replication = db_open(config, DB_REPLICATION, err);
    if (replication)
        return replication;
    /* A failed connection has no SQLSTATE, so an ordinary one looks for the usual cause. Amazon RDS
     * grants a role in place of the privilege. */
    struct error unknown;
    GUARD(db_close) struct db *db = db_open(config, DB_DIRECT, &unknown);
    g_autoptr(PGresult) lacking =
        db ? db_query(db, &unknown,
                      "SELECT FROM pg_roles WHERE rolname = session_user AND NOT rolsuper AND NOT "
                      "rolreplication"
                      " AND pg_has_role(session_user, to_regrole('rds_replication'), 'member') IS "
                      "NOT TRUE")
           : NULL;
    if (lacking && PQntuples(lacking) > 0) {
        g_autofree char *role = sql_identifier(PQuser(db->conn));
        error_set(err, ERROR_OPERATOR, "role %s lacks the REPLICATION privilege", role);
        error_hint(err, "run `ALTER ROLE %s REPLICATION`", role);
    }
    return NULL;
}

bool preflight_asynchronous(struct db *db, struct error *err)
{
    g_autoptr(PGresult) found =
        db_query(db, err,
                 "SELECT names FROM current_setting('synchronous_standby_names') names,"
                 " regexp_matches(lower(names), '\"([^\"]*)\"|([^[:space:],()\"]+)', 'g') name"
                 " WHERE coalesce(name[1], name[2])"
                 " IN ('*', lower(nullif(current_setting('application_name'), '')))");
    if (!found || PQntuples(found) == 0)
        return found != NULL;
    error_set(err, ERROR_OPERATOR,
              "synchronous_standby_names = '%s' matches the relay, so commits would wait for it",
              db_text(found, 0, 0));
    return FAIL_HINT(err, "name the real standbys in synchronous_standby_names, and reload");
}

bool preflight_free_slots(struct db *db, int needed, struct error *err)
{
    g_autoptr(PGresult) counts = db_query(db, err,
                                          "SELECT current_setting('max_replication_slots'),"
                                          " count(*) FROM pg_replication_slots");
    if (!counts)
        return false;
    int most = (int)db_number(counts, 0, 0);
    int used = (int)db_number(counts, 0, 1);
    if (used + needed <= most)
        return true;
    error_set(err, ERROR_OPERATOR,
              "not enough free replication slots: %d needed, and %d of max_replication_slots = %d "
              "in use",
              needed, used, most);
    return FAIL_HINT(err,
                     "drop unused slots, or run `ALTER SYSTEM SET max_replication_slots = %d` and "
                     "restart PostgreSQL; replay.window = 0s saves one",
                     used + needed + 4);
}

static void hint_at_allowing_wal2json(struct db *db, const char *other_way, struct error *err)
{
    /* Setting the list replaces it. A role that may not read it is told the default. */
    struct error hidden;
    g_autoptr(PGresult) shown = db_query(db, &hidden, "SHOW output_plugin_libraries");
    const char *allowed = shown ? db_text(shown, 0, 0) : "pgoutput, test_decoding";
    error_hint(err,
               "run `ALTER SYSTEM SET output_plugin_libraries = %s%swal2json; SELECT "
               "pg_reload_conf()`%s",
               allowed, *allowed ? ", " : "", other_way);
}

bool preflight_explain_wal2json(struct db *db, bool has_slot, struct error *err)
{
    bool absent = strcmp(err->sqlstate, "58P01") == 0;
    if (!absent && strcmp(err->sqlstate, "42501") != 0)
        return false;
    const char *other_way = has_slot ? "" : ", or set relay.plugin = pgoutput";
    err->kind = ERROR_OPERATOR;
    if (absent)
        error_hint(err, "install it, as package postgresql-%d-wal2json%s",
                   PQserverVersion(db->conn) / 10000, other_way);
    else
        hint_at_allowing_wal2json(db, other_way, err);
    return FAIL_PREFIX(err, "the server does not offer wal2json");
}

bool preflight_wal2json(struct db *replication, struct error *err)
{
    g_autofree char *probe = g_strdup_printf("walpost_probe_%d", PQbackendPID(replication->conn));
    g_autofree char *create = g_strdup_printf(
        "CREATE_REPLICATION_SLOT %s TEMPORARY LOGICAL wal2json NOEXPORT_SNAPSHOT", probe);
    g_autofree char *drop = g_strconcat("DROP_REPLICATION_SLOT ", probe, NULL);
    /* The plugin is loaded before the wait for open transactions, so the wait can be cut short. */
    if (!db_exec(replication, err, "SET lock_timeout = 1"))
        return false;
    bool offered = db_exec(replication, err, create) ? db_exec(replication, err, drop)
                                                     : strcmp(err->sqlstate, "55P03") == 0;
    if (!db_exec(replication, err, "SET lock_timeout = 0"))
        return false;
    if (!offered)
        return preflight_explain_wal2json(replication, false, err);
    return true;
}
