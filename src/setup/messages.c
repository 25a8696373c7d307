#include "setup/messages.h"

#include "base/stop.h"
#include "relay/messages.h"

#include <stdio.h>

enum {
    WRITER_POLLS = 50,
    WRITER_POLL_MS = 100,
};

/* Event triggers are the application's code, and rely on its search path. */
static bool run_ddl(struct db *db, const char *sql, struct error *err)
{
    if (db_begin(db, err) && db_use_application_path(db, err) && db_exec(db, err, sql) &&
        db_commit(db, err))
        return true;
    db_rollback(db);
    return false;
}

bool messages_secure(struct session *session, struct error *err)
{
    if (!outbox_config_has_messages(&session->config->outbox))
        return true;
    g_autoptr(PGresult) needed = messages_find_rights(session->db, session->config, err);
    if (!needed)
        return false;
    const char *sql = db_text(needed, 0, 0);
    if (!sql)
        return true;
    /* A role that may not change these rights mostly gets a mere warning, so the result decides. */
    if (!run_ddl(session->db, sql, err) && strcmp(err->sqlstate, "42501") != 0)
        return false;
    if (!messages_check_rights(session->db, session->config, err))
        return false;
    printf("ran %s\n", sql);
    return true;
}

bool messages_turn_on(struct session *session, struct error *err)
{
    const char *slot = session->names.slot;
    if (!outbox_config_has_messages(&session->config->outbox))
        return true;
    g_autofree char *sql = messages_turn_on_sql(session->config, slot);
    struct message_state state;
    if (!db_exec(session->db, err, sql) || !messages_read_state(session->db, slot, &state, err))
        return false;
    if (state.is_default)
        puts("walpost.emit writes to this pipeline; a role needs `init --print grants "
             "--application` to call it");
    else
        printf("walpost.emit writes to another pipeline, unless the call says slot => '%s'\n",
               slot);
    return true;
}

/* A transaction sees a replaced function only from its next start, so each that is open counts. */
static const char open_transactions[] =
    "SELECT array_agg(virtualxid), min(pid), count(*) > 0"
    " OR EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database())"
    " FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'virtualxid' AND granted"
    " AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()"
    " AND ($1::text[] IS NULL OR virtualxid = ANY ($1))";

bool messages_await_writers(struct db *db, struct error *err)
{
    g_autofree char *watched = NULL;
    for (int polls = 1;; polls++) {
        g_autoptr(PGresult) open = db_query(db, err, open_transactions, watched);
        if (!open)
            return false;
        if (!db_bool(open, 0, 2))
            return true;
        if (polls == WRITER_POLLS || !stop_sleep_ms(WRITER_POLL_MS))
            return FAIL(err, ERROR_OPERATOR,
                        "a transaction that may have called walpost.emit is still open (%s%s)",
                        db_text(open, 0, 1) ? "process " : "see pg_prepared_xacts",
                        PQgetvalue(open, 0, 1));
        if (!watched)
            watched = g_strdup(db_text(open, 0, 0) ? db_text(open, 0, 0) : "{}");
    }
}
