#include "base/supervisor.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"

static const struct backoff restarts = {.first_ms = 100, .most_ms = 3000};

/* A session that lasted this long was working, so its failure starts the back-off anew. */
enum {
    STEADY_MS = 10000
};

bool supervise(const char *name, session_fn *session, void *context, struct error *err)
{
    struct health *health = health_get(name);
    for (int64_t failures = 1;; failures++) {
        int64_t started_ms = clock_ms();
        health_beat(health);
        if (session(context, health, err))
            break;
        if (err->kind != ERROR_TRANSIENT)
            return false;
        if (stop_requested()) {
            log_failure(LOG_WARNING, err);
            break;
        }
        health_down(health, err);
        if (clock_ms() - started_ms > STEADY_MS)
            failures = 1;
        if (!stop_sleep_ms(backoff_delay_ms(restarts, failures, g_random_double())))
            break;
    }
    health_retire(health);
    return true;
}
