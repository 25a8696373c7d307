/* Makes a relay's slot, and lists the rows that are older than it.
 *
 * The order makes each step safe to interrupt: record that a listing is owed; make the slot; list
 * under the slot's snapshot and record that it is done, in one transaction. Whoever finds a listing
 * owed finishes the work. If the slot exists by then its snapshot is gone, so the rows are listed
 * as they are now, and some may be published twice. */
#pragma once

#include "relay/session.h"

/* Keeps other processes from provisioning this slot, until provision_unlock() or the end of the
 * session. Read the state again after it. */
MUST_CHECK bool provision_lock(struct session *session, struct error *err);
MUST_CHECK bool provision_unlock(struct session *session, struct error *err);

/* Starts the relay's record anew. `publication` is NULL for wal2json. */
MUST_CHECK bool provision_record(struct session *session, const char *plugin,
                                 const char *publication, enum backfill owed, bool adopted,
                                 struct error *err);

/* Does what the record owes, and the replay slot with it. `*listed` counts the rows. */
MUST_CHECK bool provision_slot(struct session *session, int64_t *listed, struct error *err);

/* Replaces the slot after a gap, and logs what may be lost. */
MUST_CHECK bool provision_recover(struct session *session, enum backfill rows, struct error *err);

/* Adds rows to the backlog of a sound slot. Rows that are kept unmarked do not count as pending. */
MUST_CHECK bool provision_list(struct session *session, enum backfill rows, struct error *err);

/* The statement that lists `rows` for the slot if its record owes a listing, as a new string. */
char *provision_list_sql(const struct outbox *outbox, const char *slot, enum backfill rows);
const char *backfill_name(enum backfill rows);
