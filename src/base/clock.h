/* Time: a monotonic clock for deadlines, and RFC 3339 for people and records. */
#pragma once

#include <glib.h>
#include <stdint.h>

static inline int64_t clock_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

struct time_text {
    char text[40];
};

/* Microseconds since 1970 as 2026-03-04T03:06:07.120000Z. */
struct time_text time_text(int64_t unix_us);
