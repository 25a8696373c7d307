/* How a relay takes the slot and the record over from the one before it. */
#pragma once

#include "relay/early_rows.h"
#include "relay/session.h"

/* Call it before the stream is opened. It spares the server decoding WAL again, where that is safe
 * and quick. */
MUST_CHECK bool takeover_release_wal(struct session *session, struct error *err);

/* Call it once the stream holds the slot, which keeps other relays from starting. It raises the
 * epoch, which keeps the last one from writing, and only then is the record final: so it reads the
 * session's state again, checks it for a gap, applies deferred marks, and lets tables join and
 * leave. */
MUST_CHECK bool takeover_run(struct session *session, struct db *db, struct early_rows *early_rows,
                             struct error *err);
