/* A relay's place in the database: its connections, names, table and state. One thread at a time.
 */
#pragma once

#include "outbox/names.h"
#include "relay/continuity.h"

struct site {
    const struct config *config;
    struct db *db; /* DB_DIRECT */
    struct names names;
    /* From site_connect(). */
    struct db *replication;
    struct history history;
    /* From site_load(). */
    struct outbox *outbox;
    struct state state;
};

struct site *site_open(const struct config *config, struct error *err);
void site_close(struct site *site);
GUARD_DEFINE(site, site_close)

/* Opens the replication connection, on a server that can stream. */
MUST_CHECK bool site_connect(struct site *site, struct error *err);

/* Reads the table and the state of a relay that `walpost init` has set up, and checks that they and
 * the configuration belong together. */
MUST_CHECK bool site_load(struct site *site, struct error *err);
MUST_CHECK bool site_reread(struct site *site, struct error *err);
