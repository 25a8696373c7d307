/* How a column's values stand for moments. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>
#include <stdint.h>

/* {0} reads PostgreSQL's dates and times, and takes those without an offset as UTC. */
struct time_format {
    int64_t unit_us; /* not 0 where the values are numbers of such units since 1970 */
    GTimeZone *zone; /* borrowed; not NULL where the values are local times there */
};

/* Gives microseconds since 1970. False for NULL and for anything else that is no moment. */
bool time_format_read(const struct time_format *format, struct slice text, int64_t *unix_us);
