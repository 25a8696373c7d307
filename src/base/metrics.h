/* Counters, gauges and histograms, in Prometheus's text format. Any thread may call these. Getting
 * a metric takes a lock and updating it does not, so get it once and keep it. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM, /* of durations, shown in seconds */
};

struct metric;

/* The series of that name and labels, which belongs to the calling thread's pipeline. The labels
 * are name and value in turn, then NULL. Their values come from the code or the configuration,
 * never from events, so that the number of series stays bounded. */
struct metric *metric_get(enum metric_type type, const char *name, const char *help,
                          ...) G_GNUC_NULL_TERMINATED;

void metric_add(struct metric *counter, int64_t amount);
int64_t metric_count(const struct metric *counter);
void metric_set(struct metric *gauge, double value);
/* Records that `count` things each took `duration_us`. */
void metric_observe(struct metric *histogram, int64_t duration_us, int64_t count);

/* Appends the series of `pipelines`, an array of struct pipeline. */
void metrics_render(GString *out, const GPtrArray *pipelines);
