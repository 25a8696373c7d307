/* What a relay needs of the server and the role. Each check changes nothing, and fails
 * with an ERROR_OPERATOR whose hint is the fix, or with the connection's own trouble. */
#pragma once

#include "db/db.h"

/* The server's version and wal_level. */
MUST_CHECK bool preflight_server(struct db *db, struct error *err);

/* Opens a DB_REPLICATION connection, and names a missing REPLICATION privilege. */
struct db *preflight_connect(const struct config *config, struct error *err);

/* That synchronous_standby_names cannot make commits wait for the relay. `db` is not pooled. */
MUST_CHECK bool preflight_asynchronous(struct db *db, struct error *err);

MUST_CHECK bool preflight_free_slots(struct db *db, int needed, struct error *err);

/* That the server has wal2json and lets this role use it. It briefly takes a temporary slot. */
MUST_CHECK bool preflight_wal2json(struct db *replication, struct error *err);

/* `err` is from making or starting a wal2json slot. Where the server refused to load the plugin,
 * this adds the cure. Returns false. */
bool preflight_explain_wal2json(struct db *db, bool has_slot, struct error *err);
