#include "db/db.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"
#include "base/text.h"
#include "db/connect.h"

#include <poll.h>

/* Lets the server's own statement timeout fire first, which leaves the connection usable. */
enum {
    GRACE_MS = 3000
};

static bool fail_connection(const struct db *db, const char *action, struct error *err)
{
    g_autoptr(GRegex) breaks = g_regex_new("\\s*\\n\\s*", 0, 0, NULL);
    g_autofree char *message = g_utf8_make_valid(PQerrorMessage(db->conn), -1);
    g_autofree char *line = g_regex_replace_literal(breaks, message, -1, 0, " ", 0, NULL);
    return FAIL(err, ERROR_TRANSIENT, "%s PostgreSQL: %s", action, line);
}

/* A notice may come from a trigger or a handler, whose text may quote an event. */
static void log_notice(void *unused G_GNUC_UNUSED, const PGresult *notice)
{
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    if (PQresultErrorField(notice, PG_DIAG_CONTEXT))
        log_debug("a function raised a notice, whose text is not logged");
    else
        log_debug("PostgreSQL says: %s", message ? message : "");
}

/* Notes the application's defaults before walpost's own settings cover them. */
static bool start_session(struct db *db, struct error *err)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_append(sql, "SELECT pg_catalog.current_database(), pg_catalog.current_schemas(false),"
                         " pg_catalog.current_setting('default_transaction_isolation'),"
                         " pg_catalog.current_setting('TimeZone')");
    g_autoptr(PGresult) row = db_finish(db, PQsendQuery(db->conn, sql->str), err);
    if (!row)
        return false;
    db->database = g_strdup(db_text(row, 0, 0));
    db->application.schemas = g_strdup(db_text(row, 0, 1));
    db->application.isolation = g_strdup(db_text(row, 0, 2));
    db->application.time_zone = g_strdup(db_text(row, 0, 3));
    if (db->route == DB_POOLED)
        return true;
    db_append_session_settings(db, g_string_truncate(sql, 0));
    return db_exec(db, err, sql->str);
}

struct db *db_open(const struct config *config, enum db_route route, struct error *err)
{
    GUARD(db_close) struct db *db = g_new0(struct db, 1);
    db->route = route;
    db->timeout_ms = 5000;
    db->lock_timeout_ms = 5000;
    db->conn = connect_by_route(config, route, err);
    if (!db->conn)
        return NULL;
    if (PQstatus(db->conn) != CONNECTION_OK) {
        fail_connection(db, "could not connect to", err);
        error_hint(err, "%s", connect_advice(err->text));
        return NULL;
    }
    PQsetNoticeReceiver(db->conn, log_notice, NULL);
    PQsetnonblocking(db->conn, 1);
    if (!start_session(db, err))
        return NULL;
    db->timeout_ms = 30000;
    return g_steal_pointer(&db);
}

void db_close(struct db *db)
{
    PQfinish(db->conn);
    g_free(db->database);
    g_free(db->application.schemas);
    g_free(db->application.isolation);
    g_free(db->application.time_zone);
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

/* Data exceptions quote the value, and what a function raises may quote anything. An error of
 * walpost's own functions has the class WP. */
static bool may_quote_event(const PGresult *result, const char *sqlstate)
{
    const char *source = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
    if (g_str_has_prefix(sqlstate, "WP"))
        return false;
    return g_str_has_prefix(sqlstate, "22") || g_str_has_prefix(sqlstate, "P0") ||
           g_str_has_prefix(sqlstate, "38") || g_strcmp0(source, "exec_stmt_raise") == 0;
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
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (db->runs_application_code && may_quote_event(result, sqlstate)) {
        error_set(err, kind_of(sqlstate),
                  "a value was refused, or a trigger raised an error (SQLSTATE %s)", sqlstate);
        error_withhold(err, "%s", message);
        hint = "the error's text may quote an event, so it is only in PostgreSQL's log";
    } else {
        error_set(err, kind_of(sqlstate), "%s", message);
    }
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
        if (!result) {
            if (PQtransactionStatus(db->conn) == PQTRANS_IDLE)
                db->runs_application_code = false;
            return failed ? NULL : g_steal_pointer(&last);
        }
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

static PGresult *send_and_finish(struct db *db, const struct db_statement *statement,
                                 struct error *err)
{
    if (statement->count == 0 && !statement->binary_result)
        return db_finish(db, PQsendQuery(db->conn, statement->sql), err);
    return db_finish(db,
                     PQsendQueryParams(db->conn, statement->sql, statement->count, NULL,
                                       statement->values, statement->lengths, statement->binary,
                                       statement->binary_result),
                     err);
}

/* Behind a pooler, settings last only for a transaction, so a lone statement gets one. Statements
 * that are sent as one text share a transaction anyway, and so need no further round trip. */
static PGresult *run_alone(struct db *db, const struct db_statement *statement, struct error *err)
{
    if (statement->count == 0 && !statement->binary_result) {
        g_autoptr(GString) sql =
            g_string_new("SET LOCAL TRANSACTION ISOLATION LEVEL READ COMMITTED READ WRITE;");
        db_append_own_settings(db, sql);
        g_string_append(sql, statement->sql);
        return db_finish(db, PQsendQuery(db->conn, sql->str), err);
    }
    g_autoptr(PGresult) result = db_begin(db, err) ? send_and_finish(db, statement, err) : NULL;
    if (result && db_commit(db, err))
        return g_steal_pointer(&result);
    db_rollback(db);
    return NULL;
}

PGresult *db_run(struct db *db, const struct db_statement *statement, struct error *err)
{
    if (db->route == DB_POOLED && PQtransactionStatus(db->conn) == PQTRANS_IDLE)
        return run_alone(db, statement, err);
    return send_and_finish(db, statement, err);
}

PGresult *db_query_list(struct db *db, const char *const *list, size_t count, struct error *err)
{
    return db_run(db, &(struct db_statement){list[0], (int)count - 1, list + 1}, err);
}

bool db_discard(PGresult *result)
{
    bool succeeded = result != NULL;
    PQclear(result);
    return succeeded;
}

bool db_check(struct db *db, struct error *err)
{
    if (!PQconsumeInput(db->conn))
        return fail_connection(db, "lost the connection to", err);
    return true;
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
