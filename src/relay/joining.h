/* Brings walpost.relay_table up to date, as tables join a slot and leave it. Every call runs in the
 * caller's transaction. */
#pragma once

#include "relay/session.h"

/* Records the session's outboxes anew, for a slot that is about to be made. */
MUST_CHECK bool joining_start_anew(const struct session *session, struct db *db, struct error *err);

/* For a relay that has just taken the slot: lets the session's new tables join, and those that are
 * gone or left out leave. It reads the session's state again. Fails with ERROR_GAP where the slot
 * has not followed a table to its new name. */
MUST_CHECK bool joining_update(struct session *session, struct db *db, struct error *err);

/* Stops serving a table that still exists. */
MUST_CHECK bool joining_release(struct db *db, const char *slot, Oid table, struct error *err);

/* Forgets what was lost with tables that are gone. */
MUST_CHECK bool joining_accept_losses(struct db *db, const char *slot, struct error *err);
