/* The first half of `walpost init`: tables and functions. Each call prints what it changed. */
#pragma once

#include "relay/session.h"

/* Makes or upgrades the outbox and the relay's state, and sets session->outboxes. It changes
 * nothing where the configuration does not fit the table. */
MUST_CHECK bool tables_make_outbox(struct session *session, struct error *err);
MUST_CHECK bool tables_make_inbox(struct db *db, const struct config *config, struct error *err);
