#include "base/health.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    REMINDER_MS = 60000,
    NEW_CAUSE_MS = 5000,
};

struct health {
    struct health *next;
    struct health_report report;
    bool retired;
    _Atomic int64_t beat_ms;
    int64_t down_ms, logged_ms;
    struct metric *failures;
};

/* Never held while logging: the probes must answer even when nobody reads the log. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct health *parts;

struct health *health_get(const char *name)
{
    pthread_mutex_lock(&lock);
    struct health **link = &parts;
    while (*link && strcmp((*link)->report.name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = g_new0(struct health, 1);
        (*link)->report.name = g_strdup(name);
        (*link)->failures =
            metric_get(METRIC_COUNTER, "walpost_retries_total",
                       "Failures after which a part tried again.", "part", name, NULL);
    }
    struct health *health = *link;
    health->retired = false;
    pthread_mutex_unlock(&lock);
    return health;
}

static void end_outage(struct health *health, enum health_state state)
{
    pthread_mutex_lock(&lock);
    bool was_down = health->report.state == HEALTH_DOWN;
    int64_t down_ms = health->down_ms;
    health->report.state = state;
    health->report.cause[0] = '\0';
    pthread_mutex_unlock(&lock);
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
    pthread_mutex_lock(&lock);
    bool begins = report->state != HEALTH_DOWN;
    bool same_cause = strncmp(report->cause, cause->text, sizeof report->cause - 1) == 0;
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
        g_strlcpy(report->cause, cause->text, sizeof report->cause);
    }
    report->state = HEALTH_DOWN;
    pthread_mutex_unlock(&lock);
    if (tells)
        log_failure(LOG_WARNING, &line);
}

void health_beat(struct health *health)
{
    health->beat_ms = clock_ms();
}

void health_retire(struct health *health)
{
    pthread_mutex_lock(&lock);
    health->retired = true;
    health->report.state = HEALTH_STARTING;
    pthread_mutex_unlock(&lock);
}

GArray *health_reports(void)
{
    GArray *reports = g_array_new(FALSE, FALSE, sizeof(struct health_report));
    pthread_mutex_lock(&lock);
    for (struct health *health = parts; health; health = health->next) {
        int64_t beat_ms = health->beat_ms;
        health->report.silent_ms = beat_ms ? clock_ms() - beat_ms : 0;
        if (!health->retired)
            g_array_append_val(reports, health->report);
    }
    pthread_mutex_unlock(&lock);
    return reports;
}
