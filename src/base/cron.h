/* Cron schedules: Spring's six fields, which start with seconds, or crontab's five. No I/O and no
 * clock.
 *
 * A field is a list of *, ?, values, names and ranges, each with an optional /step. The day of the
 * month also takes L, L-n, LW and nW, and the day of the week dL and d#n. Where both days are
 * restricted, six fields need both to match and five need either, as in Spring and in crontab. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Bit n of a set stands for the value n. Sunday is 0. */
struct cron {
    uint64_t seconds, minutes, hours, days, months, weekdays;
    uint64_t days_before_last; /* L and L-n */
    uint64_t nearest_workdays; /* nW; LW is 0 */
    uint64_t nth_weekdays;     /* d#n is 7 * n + d; dL is d */
    bool either_day;
};

/* Fails with ERROR_CONFIG, also for a schedule that never comes due. */
MUST_CHECK bool cron_parse(const char *text, struct cron *cron, struct error *err);

/* The first time after `after_s` that is due on the clocks of `zone`; both in seconds since 1970.
 * A time that daylight saving skips is due when the clocks have jumped. One that it repeats is due
 * the first time only. */
int64_t cron_next(const struct cron *cron, GTimeZone *zone, int64_t after_s);
