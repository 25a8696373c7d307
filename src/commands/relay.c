#include "commands/command.h"
#include "service/service.h"

static char *until;
static gboolean fail_on_dead;

static const GOptionEntry flags[] = {
    {"until", 0, 0, G_OPTION_ARG_STRING, &until,
     "End once everything committed up to that point is confirmed", "now|LSN"},
    FAIL_ON_DEAD_FLAG(&fail_on_dead),
    {0},
};

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    struct work work = {
        .relays = true,
        .processes = sink_kind_of(config)->runs_handlers,
        .until_now = g_strcmp0(until, "now") == 0,
        .ends = until != NULL,
        .fails_on_dead = fail_on_dead,
    };
    if (until && !work.until_now &&
        (!lsn_parse(until, strlen(until), &work.until_lsn) || !work.until_lsn))
        return FAIL(err, ERROR_CONFIG, "--until takes `now` or an LSN such as 16/B374D848");
    return service_serve(config, work, err);
}

const struct command relay_command = {
    .name = "relay",
    .summary = "Publish the outbox's events until stopped; a second relay waits as a standby",
    .example = "walpost relay -c walpost.ini\nwalpost relay --until now",
    .flags = flags,
    .run = run,
};
