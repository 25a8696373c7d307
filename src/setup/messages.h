/* What `init` and `drop` do about messages. */
#pragma once

#include "relay/session.h"

/* These two do nothing where the configuration has no messages. */

/* Takes the right to write messages from PUBLIC, or fails with the statement that would. */
MUST_CHECK bool messages_secure(struct session *session, struct error *err);
/* Lets walpost.emit write to the slot, which is ready. */
MUST_CHECK bool messages_turn_on(struct session *session, struct error *err);

/* After walpost.emit was closed, waits some seconds for the transactions that may have called it.
 */
MUST_CHECK bool messages_await_writers(struct db *db, struct error *err);
