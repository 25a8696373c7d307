/* Records which transactions of an append-only table are published. V18 in migrations/ explains
 * the record. */
#pragma once

#include "publish/source.h"
#include "relay/session.h"

/* A transaction's last event and its commit can fall into different checkpoints, so this remembers
 * the one that a checkpoint leaves open. It starts as zeroes. */
struct published {
    struct position position; /* of the latest checkpoint, which may be tried again */
    struct origin open_before, open_after;
};

/* Call it in a checkpoint's transaction, after the position. It does nothing in other layouts. */
MUST_CHECK bool published_record(struct published *published, struct db *db,
                                 const struct session *session, const struct checkpoint *batch,
                                 struct error *err);
