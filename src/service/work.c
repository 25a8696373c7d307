#include "service/work.h"

#include "base/supervisor.h"
#include "base/text.h"
#include "cleanup/cleanup.h"
#include "inbox/consume/consumer.h"
#include "inbox/process/processor.h"
#include "relay/relay.h"
#include "service/sampler.h"
#include "service/tasks.h"

enum {
    MOST_TASKS = 6
};

struct parts {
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
    struct parts *parts = pointer;
    bool ok = supervise("relay", relay_session, &parts->relay, err);
    parts->processor.until_idle = true;
    return ok;
}

static bool run_consumer(const struct config *config, void *pointer, struct error *err)
{
    struct parts *parts = pointer;
    if (!consumer_serve(config, &parts->consumer, err))
        return false;
    parts->processor.until_idle = true;
    return true;
}

static bool check_none_died(const struct parts *parts, struct error *err)
{
    int64_t died = parts->relay.parked + parts->consumer.rejected + parts->processor.died;
    if (died == 0)
        return true;
    error_set(err, ERROR_FAILED, "%s died", count_text(died, "event").text);
    return FAIL_HINT(err, "`walpost dead list` says why");
}

bool work_run(const struct config *config, void *pointer, struct error *err)
{
    const struct work *work = pointer;
    struct parts parts = {
        .relay = {.config = config,
                  .until_now = work->until_now,
                  .until_lsn = work->until_lsn,
                  .heals = config->relay.on_gap == ON_GAP_RECOVER,
                  .rows = BACKFILL_PENDING},
        .consumer = {.until_idle = work->ends},
        .processor = {.until_idle = work->ends && !work->relays && !work->consumes},
    };
    struct task tasks[MOST_TASKS];
    size_t count = 0;
    if (work->relays)
        tasks[count++] = (struct task){run_relay, &parts};
    if (work->consumes)
        tasks[count++] = (struct task){run_consumer, &parts};
    if (work->processes)
        tasks[count++] = (struct task){processor_run, &parts.processor};

    unsigned halves =
        (work->relays ? HALF_OUTBOX : 0) | (work->consumes || work->processes ? HALF_INBOX : 0);
    enum half each[] = {HALF_OUTBOX, HALF_INBOX};
    for (size_t i = 0; i < G_N_ELEMENTS(each); i++) {
        if (halves & each[i])
            tasks[count++] = (struct task){cleanup_on_schedule, &each[i], .background = true};
    }
    if (work->samples)
        tasks[count++] = (struct task){sampler_run, &halves, .background = true};
    if (!tasks_run(config, tasks, count, err))
        return false;
    return !work->fails_on_dead || check_none_died(&parts, err);
}
