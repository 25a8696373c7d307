#include "relay/relay.h"

#include "base/supervisor.h"
#include "commands/command.h"
#include "inbox/process/processor.h"
#include "service/service.h"

static char *until;

static const GOptionEntry flags[] = {
    {"until", 0, 0, G_OPTION_ARG_STRING, &until,
     "End once everything committed up to that point is confirmed", "now|LSN"},
    {0},
};

struct work {
    struct relay_job job;
    struct processor_options processor;
};

static bool run_relay(const struct config *config G_GNUC_UNUSED, void *pointer, struct error *err)
{
    struct work *work = pointer;
    bool ok = supervise("relay", relay_session, &work->job, err);
    work->processor.until_idle = true;
    return ok;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    struct work work = {{
        .config = config,
        .until_now = g_strcmp0(until, "now") == 0,
        .heals = config->relay.on_gap == ON_GAP_RECOVER,
        .rows = BACKFILL_PENDING,
    }};
    if (until && !work.job.until_now &&
        (!lsn_parse(until, strlen(until), &work.job.until_lsn) || !work.job.until_lsn))
        return FAIL(err, ERROR_CONFIG, "--until takes `now` or an LSN such as 16/B374D848");
    const struct task tasks[] = {{run_relay, &work}, {processor_run, &work.processor}};
    if (config->relay.sink == SINK_HANDLERS)
        return processor_check(config, err) &&
               service_serve(config, HALF_OUTBOX | HALF_INBOX, tasks, 2, err);
    return service_serve(config, HALF_OUTBOX, tasks, 1, err);
}

const struct command relay_command = {
    .name = "relay",
    .summary = "Publish the outbox's events until stopped; a second relay waits as a standby",
    .example = "walpost relay -c walpost.ini\nwalpost relay --until now",
    .flags = flags,
    .run = run,
};
