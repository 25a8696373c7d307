/* The replays that the console has started. Each runs on a thread of its own, one at a time for
 * each pipeline. replays.c also has their routes. */
#pragma once

#include "base/guard.h"

struct replays *replays_new(void);
/* Stops those that are running, and waits for them. */
void replays_free(struct replays *replays);
GUARD_DEFINE(replays, replays_free)
