/* walpost.swept says up to which time clean-up has deleted an outbox's rows. */
#pragma once

#include "outbox/outbox.h"

/* A new statement that records the timestamptz expression `before`. */
char *swept_statement(const struct outbox *outbox, const char *before);

/* Fails with ERROR_FAILED where rows from the time `since` may have been deleted. */
MUST_CHECK bool swept_check_reach(struct db *db, const struct outbox *outbox, const char *since,
                                  struct error *err);
