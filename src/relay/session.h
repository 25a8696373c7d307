/* A relay's place in the database: its connections, names, tables and state. One thread at a time.
 */
#pragma once

#include "outbox/names.h"
#include "publish/publisher.h"
#include "relay/continuity.h"
#include "relay/served.h"
#include "replication/snapshot.h"

struct session {
    const struct config *config;
    struct db *db; /* DB_DIRECT */
    struct names names;
    /* From session_connect(). */
    struct db *replication;
    struct history history;
    /* From session_load(). */
    struct outboxes *outboxes; /* never changes while the publisher runs, so threads may share it */
    bool columns_may_be_new;   /* as in struct slot_plan */
    struct state state;
    /* From session_load_watched(). */
    struct snapshot *loaded; /* as in struct slot_plan */
    struct table_watch watch;
};

struct session *session_open(const struct config *config, struct error *err);
void session_close(struct session *session);
GUARD_DEFINE(session, session_close)

/* Opens the replication connection, on a server that can stream. */
MUST_CHECK bool session_connect(struct session *session, struct error *err);

/* Loads the outboxes, in place of any that the session has. */
MUST_CHECK bool session_load_outboxes(struct session *session, struct error *err);

/* Reads the tables and the state of a relay that `walpost init` has set up, and checks that they
 * and the configuration belong together. */
MUST_CHECK bool session_load(struct session *session, struct error *err);
/* The same for a relay, which must notice when the outboxes are out of date. Call it once. */
MUST_CHECK bool session_load_watched(struct session *session, struct error *err);
MUST_CHECK bool session_reread(struct session *session, struct error *err);

/* The plan for a publisher that settles the session's events on `db`, as [relay] says. */
struct publisher_plan session_publisher_plan(const struct session *session, struct db *db);
