/* PostgreSQL's ISO output of dates and times. */
#pragma once

#include "replication/slice.h"

#include <stdint.h>

/* Reads "2026-03-04", "2026-03-04 03:06:07.12" or the same with "+05:30" or " BC" as microseconds
 * since 1970. No offset means UTC. Refuses anything else, "infinity" too. */
bool timestamp_parse(struct slice text, int64_t *unix_us);
