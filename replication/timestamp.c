#include "replication/timestamp.h"

#include <glib.h>

struct scan {
    const char *at, *end;
    bool failed;
};

static bool skip(struct scan *scan, char expected)
{
    if (scan->at == scan->end || *scan->at != expected)
        return false;
    scan->at++;
    return true;
}

static int64_t number(struct scan *scan, int most_digits)
{
    const char *start = scan->at;
    int64_t value = 0;
    while (scan->at < scan->end && scan->at - start < most_digits && g_ascii_isdigit(*scan->at))
        value = value * 10 + (*scan->at++ - '0');
    scan->failed |= scan->at == start;
    return value;
}

/* hh[:mm[:ss]] */
static int64_t clock_seconds(struct scan *scan)
{
    int64_t seconds = number(scan, 2) * 3600;
    for (int64_t unit = 60; unit && skip(scan, ':'); unit /= 60)
        seconds += number(scan, 2) * unit;
    return seconds;
}

static int64_t time_of_day_us(struct scan *scan)
{
    int64_t us = clock_seconds(scan) * G_USEC_PER_SEC;
    if (skip(scan, '.')) {
        const char *start = scan->at;
        int64_t fraction = number(scan, 6);
        for (ptrdiff_t digits = scan->at - start; digits < 6; digits++)
            fraction *= 10;
        us += fraction;
    }
    if (skip(scan, '+'))
        return us - clock_seconds(scan) * G_USEC_PER_SEC;
    return skip(scan, '-') ? us + clock_seconds(scan) * G_USEC_PER_SEC : us;
}

/* Counts in years that start in March, so that a leap day is a year's last; timegm() takes a lock
 * and this runs once for every transaction. The added 400-year cycles keep BC years positive. */
static int64_t days_since_1970(int64_t year, int64_t month, int64_t day)
{
    const int64_t cycles = 2500;
    year += cycles * 400 - (month < 3);
    int64_t day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    return year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - cycles * 146097 - 719468;
}

bool timestamp_parse(struct slice text, int64_t *unix_us)
{
    if (!text.data)
        return false;
    bool before_christ = text.size > 3 && memcmp(text.data + text.size - 3, " BC", 3) == 0;
    struct scan scan = {text.data, text.data + text.size - (before_christ ? 3 : 0), false};
    int64_t year = number(&scan, 6);
    int64_t month = skip(&scan, '-') ? number(&scan, 2) : 0;
    int64_t day = skip(&scan, '-') ? number(&scan, 2) : 0;
    int64_t us = skip(&scan, ' ') ? time_of_day_us(&scan) : 0;
    if (scan.failed || scan.at != scan.end || month < 1 || month > 12 || day < 1 || day > 31)
        return false;
    int64_t days = days_since_1970(before_christ ? 1 - year : year, month, day);
    return !__builtin_mul_overflow(days, G_TIME_SPAN_DAY, unix_us) &&
           !__builtin_add_overflow(*unix_us, us, unix_us);
}
