#include "console/history.h"

#include "base/json.h"

#include <math.h>

enum {
    SPAN_S = 3600,
    STEP_S = 5,
};

const char *const series_names[SERIES_COUNT] = {
    "published",   "received",       "handled", "failed",
    "lag_seconds", "retained_bytes", "backlog", "dead",
};

static const struct point *point_at(const GArray *points, guint i)
{
    return &g_array_index(points, struct point, i);
}

void history_add(GArray *points, const struct point *point)
{
    /* This also keeps the times rising when the clock is set back. */
    while (points->len > 0 &&
           point_at(points, points->len - 1)->time_s / STEP_S >= point->time_s / STEP_S)
        g_array_set_size(points, points->len - 1);
    g_array_append_vals(points, point, 1);
    while (point_at(points, 0)->time_s <= point->time_s - SPAN_S)
        g_array_remove_index(points, 0);
}

static double merge(const GArray *points, guint first, guint end, enum series series)
{
    double sum = 0;
    double peak = NAN;
    int known = 0;
    for (guint i = first; i < end; i++) {
        double value = point_at(points, i)->values[series];
        if (isnan(value))
            continue;
        sum += value;
        peak = fmax(peak, value);
        known++;
    }
    return series < SERIES_LAG && known > 0 ? sum / known : peak;
}

void history_put(GString *out, const GArray *points, guint most)
{
    guint count = MIN(points->len, most);
    json_open(out, "history", '{');
    json_open(out, "time", '[');
    for (guint i = 0; i < count; i++)
        json_put_number(out, NULL, point_at(points, (i + 1) * points->len / count - 1)->time_s);
    json_close(out, ']');
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        json_open(out, series_names[series], '[');
        for (guint i = 0; i < count; i++) {
            double value =
                merge(points, i * points->len / count, (i + 1) * points->len / count, series);
            json_put_decimal(out, NULL, value, value == floor(value) ? 0 : 2);
        }
        json_close(out, ']');
    }
    json_close(out, '}');
}
