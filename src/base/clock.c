#include "base/clock.h"

#include <time.h>

struct time_text time_text(int64_t unix_us)
{
    time_t seconds = unix_us / G_USEC_PER_SEC;
    int fraction = (int)(unix_us % G_USEC_PER_SEC);
    if (fraction < 0) {
        fraction += G_USEC_PER_SEC;
        seconds--;
    }
    struct tm at;
    gmtime_r(&seconds, &at);
    struct time_text out;
    g_snprintf(out.text, sizeof out.text, "%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", at.tm_year + 1900,
               at.tm_mon + 1, at.tm_mday, at.tm_hour, at.tm_min, at.tm_sec, fraction);
    return out;
}
