/* What a relay needs of the server, the role and the table. Each check changes nothing, and fails
 * with an ERROR_OPERATOR whose hint is the fix, or with the connection's own trouble. */
#pragma once

#include "outbox/outbox.h"

/* The server's version and wal_level. */
MUST_CHECK bool preflight_server(struct db *db, struct error *err);

/* Opens a DB_REPLICATION connection, and names a missing REPLICATION privilege. */
struct db *preflight_connect(const struct config *config, struct error *err);

/* That synchronous_standby_names cannot make commits wait for the relay. `db` is not pooled. */
MUST_CHECK bool preflight_asynchronous(struct db *db, struct error *err);

MUST_CHECK bool preflight_free_slots(struct db *db, int needed, struct error *err);

/* That the server has wal2json and lets this role use it. It briefly takes a temporary slot. */
MUST_CHECK bool preflight_wal2json(struct db *replication, struct error *err);

/* Where `err` is the server's refusal to load wal2json, adds the cure. Returns false. */
bool preflight_explain_wal2json(struct db *db, bool has_slot, struct error *err);

/* That inserts into the table reach the WAL, and that `plugin` can pass them on. */
MUST_CHECK bool preflight_table(struct db *db, const struct table *table, const char *plugin,
                                struct error *err);

/* That the publication passes on every insert into the table, whole. */
MUST_CHECK bool preflight_publication(struct db *db, const struct table *table, const char *name,
                                      struct error *err);

/* That the role may read the rows, and mark or delete them. */
MUST_CHECK bool preflight_privileges(struct db *db, const struct outbox *outbox, struct error *err);
