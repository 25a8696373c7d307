/* A relay's session from the moment that it holds the slot: the backlog, then the stream. */
#pragma once

#include "relay/relay.h"
#include "relay/session.h"

/* `session` is connected and loaded, and its slot owes nothing. Its replication connection is
 * closed on return. */
MUST_CHECK bool streaming_run(struct relay_job *job, struct session *session, struct health *health,
                              struct error *err);
