/* What the command and the console check before and after a replay. No I/O. */
#pragma once

#include "relay/replay.h"

/* Fills in the LSNs from their texts, which may be NULL. Fails with ERROR_CONFIG. */
MUST_CHECK bool replay_check_flags(struct replay *replay, const char *from, const char *to,
                                   struct error *err);
/* Fails where a replay that ran to its end left out an event that was asked for. */
MUST_CHECK bool replay_check_result(const struct replay *replay, struct error *err);
