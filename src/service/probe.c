#include "service/probe.h"

#include "base/metrics.h"
#include "base/text.h"

struct summary {
    bool stuck, standby, ready;
};

static struct summary summarize(const GArray *reports, int64_t stuck_after_ms)
{
    struct summary summary = {0};
    bool seen[HEALTH_DOWN + 1] = {0};
    for (guint i = 0; i < reports->len; i++) {
        const struct health_report *part = &g_array_index(reports, struct health_report, i);
        seen[part->state] = true;
        summary.stuck |= part->silent_ms > stuck_after_ms;
    }
    summary.standby = seen[HEALTH_STANDBY];
    /* A standby starts its other parts only when it takes over. */
    summary.ready = !summary.stuck && !seen[HEALTH_DOWN] &&
                    (summary.standby || (seen[HEALTH_UP] && !seen[HEALTH_STARTING]));
    return summary;
}

static void describe(const char *answer, const GArray *reports, int64_t stuck_after_ms,
                     GString *body)
{
    static const char *const states[] = {"starting", "up", "standby", "down"};
    g_string_append_printf(body, "%s\n", answer);
    for (guint i = 0; i < reports->len; i++) {
        const struct health_report *part = &g_array_index(reports, struct health_report, i);
        if (part->silent_ms > stuck_after_ms)
            g_string_append_printf(body, "%s: stuck for %s\n", part->name,
                                   duration_text(part->silent_ms).text);
        else
            g_string_append_printf(body, "%s: %s%s%s\n", part->name, states[part->state],
                                   *part->cause ? ": " : "", part->cause);
    }
}

bool probe_alive(const GArray *reports, int64_t stuck_after_ms, GString *body)
{
    struct summary summary = summarize(reports, stuck_after_ms);
    describe(summary.stuck ? "stuck" : "ok", reports, stuck_after_ms, body);
    return !summary.stuck;
}

bool probe_ready(const GArray *reports, int64_t stuck_after_ms, GString *body)
{
    struct summary summary = summarize(reports, stuck_after_ms);
    const char *ready_as = summary.standby ? "standby" : "ready";
    describe(summary.ready ? ready_as : "not ready", reports, stuck_after_ms, body);
    return summary.ready;
}

void probe_set_gauges(const GArray *reports, int64_t stuck_after_ms)
{
    struct summary summary = summarize(reports, stuck_after_ms);
    metric_set(metric_get(METRIC_GAUGE, "walpost_ready", "1 while /readyz succeeds.", NULL),
               summary.ready);
    metric_set(metric_get(METRIC_GAUGE, "walpost_standby",
                          "1 while this relay waits for another to give up the slot.", NULL),
               summary.standby);
    metric_set(metric_get(METRIC_GAUGE, "walpost_build_info", "Always 1.", "version",
                          WALPOST_VERSION, NULL),
               1);
}
