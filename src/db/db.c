#include "db/db.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"
#include "base/text.h"

#include <inttypes.h>
#include <poll.h>

/* Lets the server's own statement timeout fire first, which leaves the connection usable. */
enum {
    GRACE_MS = 3000
};

/* How values are printed. The plugins and table reads must agree on it. */
static const char *const output_settings[] = {
    "DateStyle = 'ISO, YMD'",   "TimeZone = 'UTC'",       "bytea_output = 'hex'",
    "IntervalStyle = postgres", "extra_float_digits = 1",
};

static void append_output_settings(GString *sql, const char *set)
{
    for (size_t i = 0; i < G_N_ELEMENTS(output_settings); i++)
        g_string_append_printf(sql, "%s %s;", set, output_settings[i]);
}

static bool fail_connection(const struct db *db, const char *action, struct error *err)
{
    g_autoptr(GRegex) breaks = g_regex_new("\\s*\\n\\s*", 0, 0, NULL);
    g_autofree char *message = g_utf8_make_valid(PQerrorMessage(db->conn), -1);
    g_autofree char *line = g_regex_replace_literal(breaks, message, -1, 0, " ", 0, NULL);
    return FAIL(err, ERROR_TRANSIENT, "%s PostgreSQL: %s", action, line);
}

static void log_notice(void *unused G_GNUC_UNUSED, const PGresult *notice)
{
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    log_debug("PostgreSQL says: %s", message ? message : "");
}

static PGconn *connect_by(const struct postgres_config *postgres, enum db_route route)
{
    const char *url =
        route != DB_POOLED && postgres->replication_url ? postgres->replication_url : postgres->url;
    /* The URL overrides what stands before dbname, and is overridden by what follows. */
    const char *const pairs[][2] = {
        {"fallback_application_name", "walpost"},
        {"connect_timeout", "5"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "2"},
        {"tcp_user_timeout", "20000"},
        {"target_session_attrs", "primary"},
        {"password", postgres->password},
        {"dbname", url},
        {"client_encoding", "UTF8"},
        {"replication", route == DB_REPLICATION ? "database" : NULL},
    };
    const char *keys[G_N_ELEMENTS(pairs) + 1] = {0};
    const char *values[G_N_ELEMENTS(pairs) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        keys[i] = pairs[i][0];
        values[i] = pairs[i][1];
    }
    return PQconnectdbParams(keys, values, 1);
}

/* A failed connection has no SQLSTATE, only its message. */
static const char *advice_for(const char *refusal)
{
    static const char *const causes[][2] = {
        {"password", "check the user and the password in [postgres]"},
        {"authentication failed", "check the user and the password in [postgres]"},
        {"certificate", "the URL must name the host as the server's certificate does, and its CA "
                        "as sslrootcert"},
        {"pg_hba.conf", "add sslmode=verify-full to the URL if the server wants TLS, or let the "
                        "role in with a line in pg_hba.conf"},
        {"does not exist", "check the database and the user in postgres.url"},
        {"hot standby", "name the primary in postgres.url, or all hosts, comma separated"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        if (strstr(refusal, causes[i][0]))
            return causes[i][1];
    }
    return "check postgres.url, and that the server is up";
}

struct db *db_open(const struct config *config, enum db_route route, struct error *err)
{
    GUARD(db_close) struct db *db = g_new0(struct db, 1);
    db->timeout_ms = 5000;
    db->lock_timeout_ms = 5000;
    db->conn = connect_by(&config->postgres, route);
    if (PQstatus(db->conn) != CONNECTION_OK) {
        fail_connection(db, "could not connect to", err);
        error_hint(err, "%s", advice_for(err->text));
        return NULL;
    }
    PQsetNoticeReceiver(db->conn, log_notice, NULL);
    PQsetnonblocking(db->conn, 1);

    g_autoptr(GString) sql = g_string_new(NULL);
    if (route != DB_POOLED)
        append_output_settings(sql, "SET");
    g_string_append(sql, "SELECT current_database()");
    g_autoptr(PGresult) name = db_finish(db, PQsendQuery(db->conn, sql->str), err);
    if (!name)
        return NULL;
    db->database = g_strdup(db_text(name, 0, 0));
    db->timeout_ms = 30000;
    return g_steal_pointer(&db);
}

void db_close(struct db *db)
{
    PQfinish(db->conn);
    g_free(db->database);
    g_free(db);
}

bool db_until_stop(void *unused G_GNUC_UNUSED)
{
    return !stop_requested();
}

static enum error_kind kind_of(const char *sqlstate)
{
    static const char *const lasting[] = {"0A", "22", "23", "3F", "42", "54", "P0", "WP"};
    if (strcmp(sqlstate, "WP001") == 0)
        return ERROR_GAP;
    for (size_t i = 0; i < G_N_ELEMENTS(lasting); i++) {
        if (g_str_has_prefix(sqlstate, lasting[i]))
            return ERROR_OPERATOR;
    }
    return ERROR_TRANSIENT;
}

/* The server's detail line is left out, because it may quote a row. */
void db_explain(const struct db *db, const PGresult *result, struct error *err)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    if (!sqlstate) {
        fail_connection(db, "lost the connection to", err);
        return;
    }
    error_set(err, kind_of(sqlstate), "%s", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    g_strlcpy(err->sqlstate, sqlstate, sizeof err->sqlstate);
    if (strcmp(sqlstate, "42501") == 0)
        error_hint(err, "`walpost init --print grants` writes the grants that the role needs");
    else if (hint)
        error_hint(err, "%s", hint);
}

static bool wait_for_result(struct db *db, int64_t started_ms, struct error *err)
{
    for (int64_t asked_ms = started_ms;;) {
        int unsent = PQflush(db->conn);
        if (unsent == 0 && !PQisBusy(db->conn))
            return true;
        struct pollfd socket = {PQsocket(db->conn), unsent ? POLLIN | POLLOUT : POLLIN, 0};
        if (unsent < 0 || (poll(&socket, 1, 100) > 0 && !PQconsumeInput(db->conn)))
            return fail_connection(db, "lost the connection to", err);

        int64_t now_ms = clock_ms();
        if (now_ms - asked_ms < 100)
            continue;
        asked_ms = now_ms;
        db->given_up = (db->keep_waiting && !db->keep_waiting(db->context)) ||
                       (db->timeout_ms && now_ms - started_ms > db->timeout_ms + GRACE_MS);
        if (db->given_up)
            return FAIL(err, ERROR_TRANSIENT,
                        "gave up on a statement after waiting %s for PostgreSQL",
                        duration_text(now_ms - started_ms).text);
    }
}

PGresult *db_finish(struct db *db, int sent, struct error *err)
{
    if (!sent || db->given_up) {
        fail_connection(db, "lost the connection to", err);
        return NULL;
    }
    g_autoptr(PGresult) last = NULL;
    struct error later;
    bool failed = false;
    for (int64_t started_ms = clock_ms(); wait_for_result(db, started_ms, failed ? &later : err);) {
        PGresult *result = PQgetResult(db->conn);
        if (!result)
            return failed ? NULL : g_steal_pointer(&last);
        PQclear(last);
        last = result;
        if (PQresultStatus(result) == PGRES_COPY_BOTH)
            return g_steal_pointer(&last);
        if (PQresultStatus(result) == PGRES_FATAL_ERROR && !failed) {
            db_explain(db, result, err);
            failed = true;
        }
    }
    return NULL;
}

PGresult *db_query_list(struct db *db, const char *const *list, size_t count, struct error *err)
{
    if (count == 1)
        return db_finish(db, PQsendQuery(db->conn, list[0]), err);
    return db_finish(
        db, PQsendQueryParams(db->conn, list[0], (int)count - 1, NULL, list + 1, NULL, NULL, 0),
        err);
}

bool db_discard(PGresult *result)
{
    bool succeeded = result != NULL;
    PQclear(result);
    return succeeded;
}

bool db_begin(struct db *db, struct error *err)
{
    g_autoptr(GString) sql = g_string_new("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE;");
    append_output_settings(sql, "SET LOCAL");
    /* The idle limit frees the locks of a process that froze inside a transaction. */
    g_string_append_printf(sql,
                           "SET LOCAL statement_timeout = %" PRId64 ";"
                           "SET LOCAL lock_timeout = %" PRId64 ";"
                           "SET LOCAL idle_in_transaction_session_timeout = '8s';"
                           "SELECT set_config('synchronous_commit', 'on', true)"
                           " WHERE current_setting('synchronous_commit') = 'off'",
                           MIN(db->timeout_ms, G_MAXINT), db->lock_timeout_ms);
    return db_exec(db, err, sql->str);
}

bool db_commit(struct db *db, struct error *err)
{
    return db_exec(db, err, "COMMIT");
}

bool db_rollback(struct db *db)
{
    struct error ignored;
    return PQtransactionStatus(db->conn) == PQTRANS_IDLE || db_exec(db, &ignored, "ROLLBACK");
}

bool db_check(struct db *db, struct error *err)
{
    return PQconsumeInput(db->conn) || fail_connection(db, "lost the connection to", err);
}

const char *db_text(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

struct slice db_slice(const PGresult *result, int row, int column)
{
    return (struct slice){db_text(result, row, column), (size_t)PQgetlength(result, row, column)};
}

int64_t db_number(const PGresult *result, int row, int column)
{
    return g_ascii_strtoll(PQgetvalue(result, row, column), NULL, 10);
}

bool db_bool(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}

lsn_t db_lsn(const PGresult *result, int row, int column)
{
    lsn_t lsn = 0;
    lsn_parse(PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column), &lsn);
    return lsn;
}
