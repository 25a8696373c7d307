#include "inbox/process/throttle.h"

#include "base/backoff.h"

/* Says whether that lane completes the set. */
static bool add_strike(struct strikes *strikes, int64_t lane)
{
    for (int i = 0; i < strikes->count; i++) {
        if (strikes->lanes[i] == lane)
            return false;
    }
    strikes->lanes[strikes->count++] = lane;
    if (strikes->count < THROTTLE_LANES)
        return false;
    strikes->count = 0;
    return true;
}

static void hold(struct throttle *throttle, int64_t until_ms)
{
    throttle->held_until_ms = until_ms;
    throttle->window = 1;
}

static enum throttle_news note_busy(struct throttle *throttle, int64_t wait_ms, int64_t lane,
                                    int64_t now_ms)
{
    /* The shortest wait counts, so that one recipient's long ban does not stop the others. */
    int64_t until_ms = now_ms + MAX(wait_ms, throttle->first_probe_ms);
    if (now_ms >= throttle->busy_until_ms)
        throttle->busy.count = 0;
    if (throttle->busy.count == 0 || until_ms < throttle->busy_until_ms)
        throttle->busy_until_ms = until_ms;
    if (!add_strike(&throttle->busy, lane))
        return THROTTLE_NO_NEWS;
    hold(throttle, throttle->busy_until_ms);
    return THROTTLE_BUSY;
}

static enum throttle_news note_down(struct throttle *throttle, int64_t lane, int64_t now_ms)
{
    if (throttle->failed_probes == 0 && !add_strike(&throttle->down, lane))
        return THROTTLE_NO_NEWS;
    struct backoff probes = {throttle->first_probe_ms, throttle->last_probe_ms};
    hold(throttle, now_ms + backoff_delay_ms(probes, ++throttle->failed_probes, 0));
    return throttle->failed_probes == 1 ? THROTTLE_DOWN : THROTTLE_NO_NEWS;
}

enum throttle_news throttle_note(struct throttle *throttle, const struct verdict *verdict,
                                 int64_t lane, int64_t now_ms)
{
    /* These calls began before the rest did, and say nothing new. */
    if (now_ms < throttle->held_until_ms)
        return THROTTLE_NO_NEWS;
    if (verdict->receiver == RECEIVER_DOWN)
        return note_down(throttle, lane, now_ms);

    bool was_down = throttle->failed_probes > 0;
    throttle->failed_probes = 0;
    throttle->down.count = 0;
    if (verdict->receiver == RECEIVER_BUSY &&
        note_busy(throttle, verdict->retry_after_ms, lane, now_ms) == THROTTLE_BUSY)
        return THROTTLE_BUSY;
    /* One more for each answer doubles the calls with each round trip. */
    if (verdict->receiver == RECEIVER_ANSWERED && throttle->window > 0)
        throttle->window = throttle->window + 1 < throttle->concurrency ? throttle->window + 1 : 0;
    return was_down ? THROTTLE_BACK : THROTTLE_NO_NEWS;
}

void throttle_share_rest(struct throttle *throttle, int64_t rest_ms, int64_t now_ms)
{
    if (rest_ms > 0)
        hold(throttle, now_ms + rest_ms);
    else if (throttle->failed_probes == 0)
        throttle->held_until_ms = MIN(throttle->held_until_ms, now_ms);
}

int throttle_limit(const struct throttle *throttle, int64_t now_ms)
{
    if (now_ms < throttle->held_until_ms)
        return 0;
    return throttle->window > 0 ? throttle->window : throttle->concurrency;
}
