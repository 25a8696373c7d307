/* One ordinary connection to PostgreSQL. Calls block, but never past their time limit, even on a
 * frozen server. One thread at a time. It does not reconnect: see base/supervisor.h.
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
    char *database;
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

/* A `keep_waiting` that gives up when the process is asked to stop. */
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

/* Waits for what a PQsend...() call on db->conn began, given that call's return value, and returns
 * the last result. For binary parameters or results. */
PGresult *db_finish(struct db *db, int sent, struct error *err);

/* Turns a failed result, or with NULL the connection's own trouble, into an error. */
void db_explain(const struct db *db, const PGresult *result, struct error *err);

/* Starts a READ COMMITTED transaction with the time limits, a durable commit, and the settings
 * that make values print as they do in the stream. End it with db_commit() or db_rollback(). */
MUST_CHECK bool db_begin(struct db *db, struct error *err);
MUST_CHECK bool db_commit(struct db *db, struct error *err);
/* False means that the connection is of no more use. */
bool db_rollback(struct db *db);

/* Takes in what arrived on an idle connection, and fails if the server closed it. */
MUST_CHECK bool db_check(struct db *db, struct error *err);

/* A result's values. NULL reads as a NULL pointer, 0 or false. */
const char *db_text(const PGresult *result, int row, int column);
struct slice db_slice(const PGresult *result, int row, int column);
int64_t db_number(const PGresult *result, int row, int column);
bool db_bool(const PGresult *result, int row, int column);
lsn_t db_lsn(const PGresult *result, int row, int column);
