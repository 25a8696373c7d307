/* A relay's session from the moment that it holds the slot: the backlog, then the stream. */
#pragma once

#include "relay/relay.h"
#include "relay/site.h"

/* `site` is connected and loaded, and its slot owes nothing. Its replication connection is closed
 * on return. */
MUST_CHECK bool flow_run(struct relay_job *job, struct site *site, struct health *health,
                         struct error *err);
