#include "inbox/process/route.h"

const char *fate_name(enum fate fate)
{
    static const char *const names[FATE_COUNT] = {
        [FATE_NONE] = "none",   [FATE_DONE] = "done",           [FATE_SKIPPED] = "skipped",
        [FATE_RETRY] = "retry", [FATE_POSTPONED] = "postponed", [FATE_THROTTLED] = "throttled",
        [FATE_DEAD] = "dead",   [FATE_PARKED] = "parked",       [FATE_ALONE] = "alone",
    };
    return names[fate];
}

int retry_share(int places)
{
    return places <= 1 ? places : places - MAX(places / 4, 1);
}

int route_room(const struct route *route, bool for_retries, int64_t now_ms)
{
    if (route->is_elsewhere || route->is_paused || now_ms < route->rate_due_ms)
        return 0;
    if (!route->is_remote)
        return G_MAXINT;
    int limit = throttle_limit(&route->throttle, now_ms);
    int room = limit - route->running;
    if (for_retries)
        room = MIN(room, retry_share(limit) - route->retrying);
    return MAX(room, 0);
}

int64_t route_opens_ms(const struct route *route, int64_t now_ms)
{
    int64_t opens_ms = MAX(route->rate_due_ms, route->throttle.held_until_ms);
    return opens_ms > now_ms && !route->is_paused ? opens_ms : INT64_MAX;
}
