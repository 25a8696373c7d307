/* One ordinary connection to PostgreSQL. Calls block, but never past their time limit, even on a
 * frozen server. One thread at a time. It does not reconnect: see base/supervisor.h.
 *
 * Whatever the role's or the database's defaults are, statements may write, run at READ COMMITTED,
 * print values as the stream does, and find unqualified names only in pg_catalog.
 *
 * Errors carry their SQLSTATE. Those that a retry cannot mend (privileges, missing objects, bad
 * data) are ERROR_OPERATOR; the rest are ERROR_TRANSIENT. */
#pragma once

#include "config/config.h"
#include "replication/lsn.h"
#include "replication/slice.h"

#include <libpq-fe.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

enum db_route {
    DB_POOLED,      /* postgres.url: no session state, so no SET, LISTEN or PREPARE */
    DB_DIRECT,      /* postgres.replication_url, else url */
    DB_REPLICATION, /* the same as a walsender: commands and SQL, but no parameters */
};

struct db {
    PGconn *conn;
    enum db_route route;
    char *database;
    /* The defaults of the role and the database, as they were when the connection was made. */
    struct {
        char *schemas; /* the search path's existing schemas, as the text of a name[] */
        char *isolation;
        char *time_zone;
    } application;
    /* The open transaction has run the user's triggers or handlers, or may at its commit. */
    bool runs_application_code;
    /* Limits for each statement, 30 s and 5 s at first; 0 is none. The server enforces them inside
     * db_begin(); the client gives up shortly after the first in any case. */
    int64_t timeout_ms, lock_timeout_ms;
    /* Called every 100 ms of a wait, if set. False gives the statement up. */
    bool (*keep_waiting)(void *context);
    void *context;
    bool given_up; /* a wait was cut short, so every later call fails */
};

struct db *db_open(const struct config *config, enum db_route route, struct error *err);
void db_close(struct db *db);
GUARD_DEFINE(db, db_close)

/* A `keep_waiting` that gives up when the pipeline is asked to stop. */
bool db_until_stop(void *unused);

/* One statement and its text parameters: db_query(db, err, "SELECT $1", name). A NULL parameter is
 * SQL's NULL. Without parameters it may be several statements. db_query() returns the result or
 * NULL, db_exec() whether it succeeded. */
#define db_query(db, err, ...)                                                                     \
    db_query_list(db, (const char *const[]){__VA_ARGS__},                                          \
                  sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *), err)
#define db_exec(db, err, ...) db_discard(db_query(db, err, __VA_ARGS__))

/* What those two stand on. `list` is the statement, then its parameters. */
PGresult *db_query_list(struct db *db, const char *const *list, size_t count, struct error *err);
MUST_CHECK bool db_discard(PGresult *result);

/* For binary parameters or results. The fields are those of PQsendQueryParams(). */
struct db_statement {
    const char *sql;
    int count;
    const char *const *values;
    const int *lengths, *binary;
    bool binary_result;
};
PGresult *db_run(struct db *db, const struct db_statement *statement, struct error *err);

/* Waits for what a PQsend...() call on db->conn began, given that call's return value, and returns
 * the last result. On DB_POOLED, make such a call only inside a transaction. */
PGresult *db_finish(struct db *db, int sent, struct error *err);

/* Turns a failed result, or with NULL the connection's own trouble, into an error. */
void db_explain(const struct db *db, const PGresult *result, struct error *err);

/* Starts a READ COMMITTED transaction with the time limits, a durable commit, and the settings
 * that make values print as they do in the stream. End it with db_commit() or db_rollback(). */
MUST_CHECK bool db_begin(struct db *db, struct error *err);
/* The same at the database's default isolation level, for handlers. */
MUST_CHECK bool db_begin_default_isolation(struct db *db, struct error *err);
/* Fails also where the server rolled the transaction back instead. */
MUST_CHECK bool db_commit(struct db *db, struct error *err);
/* False means that the connection is of no more use. */
bool db_rollback(struct db *db);

/* Inside a transaction, these switch to the application's search_path and back. Use that path for a
 * statement that writes a user's table, since its triggers, checks and policies rely on it, and
 * write pg_catalog. before the functions in such a statement. From the first switch on, deferred
 * triggers get that path at the commit, and an error whose text may quote an event has that text
 * withheld (see error_text_for_event()). */
MUST_CHECK bool db_use_application_path(struct db *db, struct error *err);
MUST_CHECK bool db_use_own_path(struct db *db, struct error *err);

/* SQL for a caller that sends the switch along with its own statements. Each ends in a semicolon.
 * The first gives a handler all the application's defaults that walpost overrides, such as the time
 * zone, and counts as a switch. The second puts walpost's back, apart from the time limits. */
void db_append_application_settings(struct db *db, GString *sql);
void db_append_own_settings(const struct db *db, GString *sql);
/* The same as plain SET, with which db_open() starts every session that is not pooled. */
void db_append_session_settings(const struct db *db, GString *sql);

/* Takes in what arrived on an idle connection, and fails if the server closed it. */
MUST_CHECK bool db_check(struct db *db, struct error *err);

/* A result's values. NULL reads as a NULL pointer, 0 or false. */
const char *db_text(const PGresult *result, int row, int column);
struct slice db_slice(const PGresult *result, int row, int column);
int64_t db_number(const PGresult *result, int row, int column);
bool db_bool(const PGresult *result, int row, int column);
lsn_t db_lsn(const PGresult *result, int row, int column);
