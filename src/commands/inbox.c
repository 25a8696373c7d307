#include "commands/command.h"
#include "service/service.h"

static char *only, *until;
static gboolean fail_on_dead;

static const GOptionEntry flags[] = {
    {"only", 0, 0, G_OPTION_ARG_STRING, &only, "Only store records, or only run handlers",
     "consume|process"},
    {"until", 0, 0, G_OPTION_ARG_STRING, &until,
     "End when every partition is read, and nothing is due within inbox.poll_interval", "idle"},
    FAIL_ON_DEAD_FLAG(&fail_on_dead),
    {0},
};

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    struct work work = {
        .consumes = !only || strcmp(only, "consume") == 0,
        .processes = !only || strcmp(only, "process") == 0,
        .ends = until != NULL,
        .fails_on_dead = fail_on_dead,
    };
    if (!work.consumes && !work.processes)
        return FAIL(err, ERROR_CONFIG, "--only takes consume or process, not \"%s\"", only);
    if (until && strcmp(until, "idle") != 0)
        return FAIL(err, ERROR_CONFIG, "--until takes idle, not \"%s\"", until);
    return service_serve(config, work, err);
}

const struct command inbox_command = {
    .name = "inbox",
    .summary = "Store Kafka records in the inbox table once each, and run their handlers",
    .example =
        "walpost inbox -c walpost.ini\nwalpost inbox -c walpost.ini --only process --until idle",
    .flags = flags,
    .run = run,
};
