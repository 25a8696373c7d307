/* Gives a publisher what relay.delivery = exactly_once needs from the database. */
#pragma once

#include "publish/sink_transactions.h"
#include "relay/session.h"

/* Each has a transactional id and a position topic of its own. */
enum exactly_once_use {
    EXACTLY_ONCE_RELAY,
    EXACTLY_ONCE_RECOVERY, /* the relay's, but rows that were published before go again */
    EXACTLY_ONCE_DUE_ROWS,
};

/* Sets plan->exactly_once to `storage`, which must outlive the publisher. It does nothing where
 * that delivery is not configured. The session must hold the slot. It uses the plan's connection.
 */
MUST_CHECK bool exactly_once_plan(struct exactly_once *storage, const struct session *session,
                                  enum exactly_once_use use, struct publisher_plan *plan,
                                  struct error *err);
