#include "base/health.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/pipeline.h"
#include "base/text.h"

enum {
    REMINDER_MS = 60000,
    NEW_CAUSE_MS = 5000,
};

struct health {
    /* The pipeline's. It is never held while logging, so that the probes answer even when nobody
     * reads the log. */
    GMutex *lock;
    struct health_report report;
    bool retired;
    _Atomic int64_t beat_ms;
    int64_t down_ms, logged_ms;
    struct metric *failures;
};

static struct health *find(const GPtrArray *parts, const char *name)
{
    for (guint i = 0; i < parts->len; i++) {
        struct health *health = parts->pdata[i];
        if (strcmp(health->report.name, name) == 0)
            return health;
    }
    return NULL;
}

struct health *health_get(const char *name)
{
    struct pipeline *pipeline = pipeline_current();
    struct metric *failures =
        metric_get(METRIC_COUNTER, "walpost_retries_total",
                   "Failures after which a part tried again.", "part", name, NULL);
    g_mutex_lock(&pipeline->lock);
    struct health *health = find(pipeline->parts, name);
    if (!health) {
        health = g_new0(struct health, 1);
        health->lock = &pipeline->lock;
        health->report.name = g_intern_string(name);
        health->failures = failures;
        g_ptr_array_add(pipeline->parts, health);
    }
    health->retired = false;
    g_mutex_unlock(&pipeline->lock);
    return health;
}

static void end_outage(struct health *health, enum health_state state)
{
    g_mutex_lock(health->lock);
    bool was_down = health->report.state == HEALTH_DOWN;
    int64_t down_ms = health->down_ms;
    health->report.state = state;
    health->report.cause[0] = '\0';
    g_mutex_unlock(health->lock);
    if (was_down)
        log_info("%s is working again after %s", health->report.name,
                 duration_text(clock_ms() - down_ms).text);
}

void health_up(struct health *health)
{
    end_outage(health, HEALTH_UP);
}

void health_standby(struct health *health)
{
    end_outage(health, HEALTH_STANDBY);
}

void health_down(struct health *health, const struct error *cause)
{
    struct health_report *report = &health->report;
    int64_t now_ms = clock_ms();
    metric_add(health->failures, 1);
    g_autofree char *text = log_redact(cause->text);
    g_mutex_lock(health->lock);
    bool begins = report->state != HEALTH_DOWN;
    bool same_cause = strncmp(report->cause, text, sizeof report->cause - 1) == 0;
    bool tells = begins || now_ms - health->logged_ms >= (same_cause ? REMINDER_MS : NEW_CAUSE_MS);
    struct error line = *cause;
    if (tells) {
        if (begins) {
            health->down_ms = now_ms;
            error_prefix(&line, "%s is down, retrying", report->name);
        } else {
            error_prefix(&line, "%s is still down after %s", report->name,
                         duration_text(now_ms - health->down_ms).text);
        }
        health->logged_ms = now_ms;
        g_strlcpy(report->cause, text, sizeof report->cause);
    }
    report->state = HEALTH_DOWN;
    g_mutex_unlock(health->lock);
    if (tells)
        log_failure(LOG_WARNING, &line);
}

void health_beat(struct health *health)
{
    health->beat_ms = clock_ms();
}

void health_retire(struct health *health)
{
    g_mutex_lock(health->lock);
    health->retired = true;
    health->report.state = HEALTH_STARTING;
    g_mutex_unlock(health->lock);
}

void health_fail(const struct error *cause)
{
    const GPtrArray *parts = pipeline_current()->parts;
    struct health *whole = health_get("pipeline");
    g_autofree char *text = log_redact(cause->text);
    g_mutex_lock(whole->lock);
    for (guint i = 0; i < parts->len; i++)
        ((struct health *)parts->pdata[i])->retired = parts->pdata[i] != whole;
    whole->report.state = HEALTH_DOWN;
    g_strlcpy(whole->report.cause, text, sizeof whole->report.cause);
    g_mutex_unlock(whole->lock);
}

GArray *health_reports(void)
{
    GArray *reports = g_array_new(FALSE, FALSE, sizeof(struct health_report));
    struct pipeline *pipeline = pipeline_current();
    g_mutex_lock(&pipeline->lock);
    for (guint i = 0; i < pipeline->parts->len; i++) {
        struct health *health = pipeline->parts->pdata[i];
        int64_t beat_ms = health->beat_ms;
        health->report.silent_ms = beat_ms ? clock_ms() - beat_ms : 0;
        if (!health->retired)
            g_array_append_val(reports, health->report);
    }
    g_mutex_unlock(&pipeline->lock);
    return reports;
}
