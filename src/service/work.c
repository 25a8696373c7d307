#include "service/work.h"

#include "base/supervisor.h"
#include "base/text.h"
#include "cleanup/cleanup.h"
#include "inbox/consume/consumer.h"
#include "inbox/process/processor.h"
#include "relay/relay.h"
#include "service/parts.h"
#include "service/sampler.h"

enum {
    MOST_PARTS = 6
};

struct work_state {
    struct relay_job relay;
    struct consumer_options consumer;
    struct processor_options processor;
};

bool work_check(const struct config *config, const struct work *work, struct error *err)
{
    if (work->fails_on_dead && !work->ends)
        return FAIL(err, ERROR_CONFIG, "--fail-on-dead goes with --until");
    if (work->consumes && (!config->inbox.topics[0] || !config->inbox.group)) {
        error_set(err, ERROR_CONFIG, "inbox.topics and inbox.group must both be set to consume");
        return FAIL_HINT(err, "set them, or only run handlers with `walpost inbox --only process`");
    }
    return !work->processes || processor_check(config, err);
}

static bool run_relay(const struct config *config G_GNUC_UNUSED, void *pointer, struct error *err)
{
    struct work_state *state = pointer;
    bool ok = supervise("relay", relay_session, &state->relay, err);
    state->processor.until_idle = true;
    return ok;
}

static bool run_consumer(const struct config *config, void *pointer, struct error *err)
{
    struct work_state *state = pointer;
    if (!consumer_serve(config, &state->consumer, err))
        return false;
    state->processor.until_idle = true;
    return true;
}

static bool check_none_died(const struct work_state *state, struct error *err)
{
    int64_t died = state->relay.parked + state->consumer.rejected + state->processor.died;
    if (died == 0)
        return true;
    error_set(err, ERROR_FAILED, "%s died", count_text(died, "event").text);
    return FAIL_HINT(err, "`walpost dead list` says why");
}

bool work_run(const struct config *config, void *pointer, struct error *err)
{
    const struct work *work = pointer;
    struct work_state state = {
        .relay = relay_job_of(config),
        .consumer = {.until_idle = work->ends, .runs_handlers = work->processes},
        .processor = {.until_idle = work->ends && !work->relays && !work->consumes},
    };
    state.relay.until_now = work->until_now;
    state.relay.until_lsn = work->until_lsn;
    struct part parts[MOST_PARTS];
    size_t count = 0;
    if (work->relays)
        parts[count++] = (struct part){run_relay, &state};
    if (work->consumes)
        parts[count++] = (struct part){run_consumer, &state};
    if (work->processes)
        parts[count++] = (struct part){processor_run, &state.processor};

    unsigned halves =
        (work->relays ? HALF_OUTBOX : 0) | (work->consumes || work->processes ? HALF_INBOX : 0);
    enum half each[] = {HALF_OUTBOX, HALF_INBOX};
    for (size_t i = 0; i < G_N_ELEMENTS(each); i++) {
        if (halves & each[i])
            parts[count++] = (struct part){cleanup_on_schedule, &each[i], .background = true};
    }
    if (work->samples)
        parts[count++] = (struct part){sampler_run, &halves, .background = true};
    if (!parts_run(config, parts, count, err))
        return false;
    return !work->fails_on_dead || check_none_died(&state, err);
}
