/* A relay's place in the database: its connections, names, table and state. One thread at a time.
 */
#pragma once

#include "outbox/names.h"
#include "relay/continuity.h"

struct session {
    const struct config *config;
    struct db *db; /* DB_DIRECT */
    struct names names;
    /* From session_connect(). */
    struct db *replication;
    struct history history;
    /* From session_load(). */
    struct outbox *outbox;
    struct state state;
};

struct session *session_open(const struct config *config, struct error *err);
void session_close(struct session *session);
GUARD_DEFINE(session, session_close)

/* Opens the replication connection, on a server that can stream. */
MUST_CHECK bool session_connect(struct session *session, struct error *err);

/* Reads the table and the state of a relay that `walpost init` has set up, and checks that they and
 * the configuration belong together. */
MUST_CHECK bool session_load(struct session *session, struct error *err);
MUST_CHECK bool session_reread(struct session *session, struct error *err);
