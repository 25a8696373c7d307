#include "base/backoff.h"
#include "base/clock.h"
#include "base/cron.h"
#include "base/stop.h"
#include "cleanup/cleanup.h"

static const struct backoff retries = {.first_ms = 5000, .most_ms = 3600000};

static int64_t now_s(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

/* Looks at the wall clock twice a minute, as it may be set and the machine may be suspended. */
static bool sleep_until(int64_t due_s)
{
    while (now_s() < due_s &&
           stop_sleep_ms(CLAMP(due_s * 1000 - g_get_real_time() / 1000, 1, 30000))) {
    }
    return !stop_requested();
}

bool cleanup_on_schedule(const struct config *config, void *half, struct error *err)
{
    struct cron cron;
    if (!cleanup_is_scheduled(&config->cleanup))
        return true;
    if (!cron_parse(config->cleanup.cron, &cron, err))
        return false;
    g_autoptr(GTimeZone) zone = cleanup_zone(&config->cleanup);
    enum half table = *(enum half *)half;
    const char *name = half_name(table);
    metric_add(cleanup_deleted_metric(table), 0); /* so that the first run shows as a rise */
    struct metric *failed = metric_get(METRIC_COUNTER, "walpost_cleanup_failures_total",
                                       "Clean-up runs that failed.", "table", name, NULL);

    int64_t due_s = cron_next(&cron, zone, now_s());
    log_debug("the first clean-up of the %s is at %s", name,
              time_text(due_s * G_USEC_PER_SEC).text);
    for (int64_t failures = 0; sleep_until(due_s);) {
        g_autoptr(GString) outcome = g_string_new(NULL);
        bool ok = cleanup_table(config, table, outcome, err);
        due_s = cron_next(&cron, zone, now_s());
        failures = ok ? 0 : failures + 1;
        if (outcome->len > 0)
            log_info("%s", outcome->str);
        if (!ok && !stop_requested()) {
            metric_add(failed, 1);
            log_failure(LOG_WARNING, err);
            if (err->kind == ERROR_TRANSIENT)
                due_s = MIN(due_s, now_s() + backoff_delay_ms(retries, failures, 0) / 1000);
        }
    }
    return true;
}
