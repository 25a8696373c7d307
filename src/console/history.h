/* A pipeline's figures of the last hour, for charts. No I/O. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The rates come first. */
enum series {
    SERIES_PUBLISHED,
    SERIES_RECEIVED,
    SERIES_HANDLED,
    SERIES_FAILED,
    SERIES_LAG,
    SERIES_RETAINED,
    SERIES_BACKLOG,
    SERIES_DEAD,
    SERIES_COUNT,
};

extern const char *const series_names[SERIES_COUNT];

struct point {
    int64_t time_s;              /* since 1970 */
    double values[SERIES_COUNT]; /* NAN where unknown */
};

/* `points` is an array of struct point. It keeps one for every five seconds at most. */
void history_add(GArray *points, const struct point *point);
/* Adds the member "history". Where there are more points than `most`, neighbours are merged: rates
 * to their mean, and the rest to their peak. */
void history_put(GString *out, const GArray *points, guint most);
