#include "base/metrics.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static const int64_t bounds_us[] = {1000,    2500,    5000,     10000,    25000,
                                    50000,   100000,  250000,   500000,   1000000,
                                    2500000, 5000000, 10000000, 60000000, 600000000};
enum {
    BOUNDS = G_N_ELEMENTS(bounds_us)
};

struct metric {
    struct metric *next; /* series of one name stand together */
    enum metric_type type;
    char *name, *help, *labels;
    _Atomic int64_t total; /* a counter's value, a histogram's sum */
    _Atomic double level;
    _Atomic int64_t buckets[BOUNDS + 1];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct metric *series;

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

struct metric *metric_get(enum metric_type type, const char *name, const char *help, ...)
{
    g_autoptr(GString) labels = g_string_new(NULL);
    va_list args;
    va_start(args, help);
    for (const char *label = va_arg(args, const char *); label; label = va_arg(args, const char *))
        append_label(labels, label, va_arg(args, const char *));
    va_end(args);

    pthread_mutex_lock(&lock);
    struct metric **link = &series;
    int order = 1;
    for (; *link; link = &(*link)->next) {
        order = strcmp((*link)->name, name);
        order = order ? order : strcmp((*link)->labels, labels->str);
        if (order >= 0)
            break;
    }
    if (!*link || order != 0) {
        struct metric *fresh = g_new0(struct metric, 1);
        fresh->next = *link;
        fresh->type = type;
        fresh->name = g_strdup(name);
        fresh->help = g_strdup(help);
        fresh->labels = g_strdup(labels->str);
        *link = fresh;
    }
    struct metric *metric = *link;
    pthread_mutex_unlock(&lock);
    return metric;
}

void metric_add(struct metric *counter, int64_t amount)
{
    counter->total += amount;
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

void metrics_render(GString *out)
{
    static const char *const types[] = {"counter", "gauge", "histogram"};
    const char *family = "";
    pthread_mutex_lock(&lock);
    for (struct metric *metric = series; metric; metric = metric->next) {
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
    pthread_mutex_unlock(&lock);
}
