#include "base/metrics.h"

#include "base/pipeline.h"

#include <string.h>

static const int64_t bounds_us[] = {1000,    2500,    5000,     10000,    25000,
                                    50000,   100000,  250000,   500000,   1000000,
                                    2500000, 5000000, 10000000, 60000000, 600000000};
enum {
    BOUNDS = G_N_ELEMENTS(bounds_us)
};

struct metric {
    enum metric_type type;
    const char *name, *help; /* interned */
    _Atomic int64_t total;   /* a counter's value, a histogram's sum */
    _Atomic double level;
    _Atomic int64_t buckets[BOUNDS + 1];
    char labels[];
};

static void append_label(GString *labels, const char *name, const char *value)
{
    g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    for (const char *at = value; *at; at++) {
        if (strchr("\"\\\n", *at))
            g_string_append_c(labels, '\\');
        g_string_append_c(labels, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(labels, '"');
}

static struct metric *find(const GPtrArray *metrics, const char *name, const char *labels)
{
    for (guint i = 0; i < metrics->len; i++) {
        struct metric *metric = metrics->pdata[i];
        if (strcmp(metric->name, name) == 0 && strcmp(metric->labels, labels) == 0)
            return metric;
    }
    return NULL;
}

struct metric *metric_get(enum metric_type type, const char *name, const char *help, ...)
{
    struct pipeline *pipeline = pipeline_current();
    g_autoptr(GString) labels = g_string_new(NULL);
    if (pipeline->name)
        append_label(labels, "pipeline", pipeline->name);
    va_list args;
    va_start(args, help);
    for (const char *label = va_arg(args, const char *); label; label = va_arg(args, const char *))
        append_label(labels, label, va_arg(args, const char *));
    va_end(args);

    g_mutex_lock(&pipeline->lock);
    struct metric *metric = find(pipeline->metrics, name, labels->str);
    if (!metric) {
        metric = g_malloc0(sizeof *metric + labels->len + 1);
        metric->type = type;
        metric->name = g_intern_string(name);
        metric->help = g_intern_string(help);
        memcpy(metric->labels, labels->str, labels->len);
        g_ptr_array_add(pipeline->metrics, metric);
    }
    g_mutex_unlock(&pipeline->lock);
    return metric;
}

void metric_add(struct metric *counter, int64_t amount)
{
    counter->total += amount;
}

int64_t metric_count(const struct metric *counter)
{
    return counter->total;
}

void metric_set(struct metric *gauge, double value)
{
    gauge->level = value;
}

void metric_observe(struct metric *histogram, int64_t duration_us, int64_t count)
{
    size_t bucket = 0;
    while (bucket < BOUNDS && duration_us > bounds_us[bucket])
        bucket++;
    histogram->buckets[bucket] += count;
    histogram->total += MAX(duration_us, 0) * count;
}

static void append_sample(GString *out, const char *name, const char *suffix, const char *labels,
                          double value)
{
    g_string_append_printf(out, *labels ? "%s%s{%s} %.16g\n" : "%s%s%s %.16g\n", name, suffix,
                           labels, value);
}

static void append_histogram(GString *out, struct metric *metric)
{
    int64_t count = 0;
    for (size_t i = 0; i <= BOUNDS; i++) {
        char bound[16] = "+Inf";
        if (i < BOUNDS)
            g_snprintf(bound, sizeof bound, "%g", (double)bounds_us[i] / 1e6);
        g_autoptr(GString) labels = g_string_new(metric->labels);
        append_label(labels, "le", bound);
        count += metric->buckets[i];
        append_sample(out, metric->name, "_bucket", labels->str, (double)count);
    }
    append_sample(out, metric->name, "_sum", metric->labels, (double)metric->total / 1e6);
    append_sample(out, metric->name, "_count", metric->labels, (double)count);
}

static int compare_series(const void *left, const void *right)
{
    const struct metric *a = *(struct metric *const *)left;
    const struct metric *b = *(struct metric *const *)right;
    return a->name == b->name ? strcmp(a->labels, b->labels) : strcmp(a->name, b->name);
}

void metrics_render(GString *out, const GPtrArray *pipelines)
{
    /* The format wants all series of one name together. */
    g_autoptr(GPtrArray) series = g_ptr_array_new();
    for (guint i = 0; i < pipelines->len; i++) {
        struct pipeline *pipeline = pipelines->pdata[i];
        g_mutex_lock(&pipeline->lock);
        g_ptr_array_extend(series, pipeline->metrics, NULL, NULL);
        g_mutex_unlock(&pipeline->lock);
    }
    g_ptr_array_sort(series, compare_series);

    static const char *const types[] = {"counter", "gauge", "histogram"};
    const char *family = "";
    for (guint i = 0; i < series->len; i++) {
        struct metric *metric = series->pdata[i];
        if (strcmp(family, metric->name) != 0)
            g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
                                   metric->name, types[metric->type]);
        family = metric->name;
        if (metric->type == METRIC_HISTOGRAM)
            append_histogram(out, metric);
        else
            append_sample(out, metric->name, "", metric->labels,
                          metric->type == METRIC_GAUGE ? metric->level : (double)metric->total);
    }
}
