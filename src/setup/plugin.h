/* Chooses the output plugin for a new slot. */
#pragma once

#include "relay/session.h"

/* `session` is connected. Its outboxes are NULL where the table is yet to be made. Returns
 * "wal2json" or "pgoutput", and writes the reason for that choice to `why`. */
const char *plugin_for_session(struct session *session, GString *why, struct error *err);
