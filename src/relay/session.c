#include "relay/session.h"

#include "relay/preflight.h"

struct session *session_open(const struct config *config, struct error *err)
{
    GUARD(session_close) struct session *session = g_new0(struct session, 1);
    session->config = config;
    session->db = db_open(config, DB_DIRECT, err);
    /* A limit set on the role would cut the long jobs short. The client keeps its own. */
    if (!session->db ||
        !db_exec(session->db, err, "SET statement_timeout = 0; SET lock_timeout = 0"))
        return NULL;
    session->db->keep_waiting = db_until_stop;
    session->names = names_resolve(config, session->db->database);
    return g_steal_pointer(&session);
}

void session_close(struct session *session)
{
    g_clear_pointer(&session->replication, db_close);
    g_clear_pointer(&session->db, db_close);
    g_clear_pointer(&session->outbox, outbox_free);
    g_free(session);
}

bool session_connect(struct session *session, struct error *err)
{
    if (!preflight_server(session->db, err))
        return false;
    session->replication = preflight_connect(session->config, err);
    if (!session->replication)
        return false;
    session->replication->keep_waiting = db_until_stop;
    return db_exec(session->replication, err, "SET statement_timeout = 0; SET lock_timeout = 0") &&
           history_read(session->replication, &session->history, err);
}

bool session_reread(struct session *session, struct error *err)
{
    return state_require(session->db, session->names.slot, &session->state, err);
}

bool session_load(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    if (!session_reread(session, err))
        return false;
    /* As in a copy of the database, which has the original's record. */
    if (state->slot.exists && strcmp(state->slot.database, session->db->database) != 0) {
        error_set(err, ERROR_CONFIG, "slot \"%s\" belongs to another database", state->name);
        return FAIL_HINT(err, "choose another name in relay.slot, and run `walpost init`");
    }
    g_clear_pointer(&session->outbox, outbox_free);
    session->outbox = outbox_load(session->db, session->config, err);
    if (!session->outbox && strcmp(err->sqlstate, "42P01") == 0 && *state->drift) {
        error_set(err, ERROR_OPERATOR, "%s", state->drift);
        return FAIL_HINT(err,
                         "set outbox.table to its new name, or make it again; `walpost recover` "
                         "then heals any gap");
    }
    if (!session->outbox || !continuity_check_config(state, session->outbox, err))
        return false;
    const char *table = session->outbox->table->sql_name;
    /* The same table under a new name. The fingerprint tells whether the slot has followed it. */
    return strcmp(table, state->outbox) == 0 ||
           (db_exec(session->db, err, "UPDATE walpost.relay SET outbox = $2 WHERE slot = $1",
                    state->name, table) &&
            session_reread(session, err));
}
