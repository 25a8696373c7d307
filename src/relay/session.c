#include "relay/session.h"

#include "relay/messages.h"
#include "relay/preflight.h"

struct session *session_open(const struct config *config, struct error *err)
{
    GUARD(session_close) struct session *session = g_new0(struct session, 1);
    session->config = config;
    session->db = db_open(config, DB_DIRECT, err);
    if (!session->db)
        return NULL;
    session->db->keep_waiting = db_until_stop;
    session->names = names_resolve(config, session->db->database);
    return g_steal_pointer(&session);
}

void session_close(struct session *session)
{
    g_clear_pointer(&session->replication, db_close);
    g_clear_pointer(&session->db, db_close);
    g_clear_pointer(&session->outboxes, outboxes_free);
    table_watch_clear(&session->watch);
    g_free(session->loaded);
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
    return history_read(session->replication, &session->history, err);
}

bool session_reread(struct session *session, struct error *err)
{
    return state_require(session->db, session->names.slot, &session->state, err);
}

bool session_load_outboxes(struct session *session, struct error *err)
{
    g_clear_pointer(&session->outboxes, outboxes_free);
    session->outboxes = outboxes_load(session->db, session->config, err);
    return session->outboxes != NULL;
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
    if (!messages_check_none_ignored(session->db, session->config, state->name, err))
        return false;
    if (!session_load_outboxes(session, err)) {
        if (strcmp(err->sqlstate, "42P01") != 0 || !*state->drift)
            return false;
        error_set(err, ERROR_OPERATOR, "%s", state->drift);
        return FAIL_HINT(err,
                         "set outbox.table to its new name, or make it again; `walpost recover` "
                         "then closes any gap");
    }
    struct outboxes *outboxes = session->outboxes;
    if (!continuity_check_outboxes(state, outboxes, err) ||
        !served_check(session->db, state, outboxes, &session->columns_may_be_new, err))
        return false;
    const struct outbox *only =
        state->has_many ? NULL : outboxes_by_oid(outboxes, state->outbox_oid);
    if (!only || strcmp(only->name, state->outbox) == 0)
        return true;
    /* The same table under a new name. The fingerprint tells whether the slot has followed it. */
    return state_set_outbox(session->db, state->name, only->name, err) &&
           session_reread(session, err);
}

bool session_load_watched(struct session *session, struct error *err)
{
    g_autoptr(PGresult) snapshot = db_query(session->db, err, "SELECT pg_current_snapshot()");
    if (!snapshot)
        return false;
    session->loaded = snapshot_parse(db_text(snapshot, 0, 0));
    return session_load(session, err) &&
           messages_check_ready(session->db, session->config, session->names.slot, err) &&
           table_watch_start(&session->watch, session->db, &session->state, session->outboxes, err);
}

struct publisher_plan session_publisher_plan(const struct session *session, struct db *db)
{
    const struct relay_config *relay = &session->config->relay;
    bool parks = relay->on_bad_event == ON_BAD_EVENT_PARK;
    return (struct publisher_plan){
        .outboxes = session->outboxes,
        .target = {.db = db, .slot = session->names.slot},
        .on_refusal = parks ? REFUSAL_PARKS : REFUSAL_STOPS,
        .park_limit = parks ? relay->park_limit : 0,
    };
}
