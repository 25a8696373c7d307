#include "format/time_format.h"

#include "replication/timestamp.h"

#include <math.h>

static bool read_number(int64_t unit_us, struct slice text, int64_t *unix_us)
{
    char digits[64];
    if (text.size == 0 || text.size >= sizeof digits)
        return false;
    memcpy(digits, text.data, text.size);
    digits[text.size] = '\0';
    char *end = NULL;
    double us = g_ascii_strtod(digits, &end) * (double)unit_us;
    if (*end || !isfinite(us) || fabs(us) > 9e18)
        return false;
    *unix_us = llround(us);
    return true;
}

bool time_format_read(const struct time_format *format, struct slice text, int64_t *unix_us)
{
    if (format->unit_us)
        return read_number(format->unit_us, text, unix_us);
    if (!text.data || !timestamp_parse(text, unix_us))
        return false;
    if (!format->zone)
        return true;
    /* Like PostgreSQL, this takes a local time that occurs twice as standard time. */
    gint64 local = *unix_us / G_USEC_PER_SEC;
    gint64 adjusted = local;
    int interval = g_time_zone_adjust_time(format->zone, G_TIME_TYPE_STANDARD, &adjusted);
    /* In the hour that the clocks skip, it uses the offset from before the change. */
    if (adjusted > local && interval > 0)
        interval--;
    *unix_us -= (int64_t)g_time_zone_get_offset(format->zone, interval) * G_USEC_PER_SEC;
    return true;
}
