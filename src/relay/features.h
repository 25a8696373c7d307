/* Keeps an older walpost off a slot whose configuration it would mishandle. */
#pragma once

#include "outbox/outboxes.h"

/* Records which of those features the slot uses. With NULL `outboxes` it uses none any more. */
MUST_CHECK bool features_record(struct db *db, const char *slot, const struct outboxes *outboxes,
                                struct error *err);
