#include "commands/command.h"
#include "inbox/consume/consumer.h"
#include "inbox/process/processor.h"
#include "service/service.h"

static char *only, *until;

static const GOptionEntry flags[] = {
    {"only", 0, 0, G_OPTION_ARG_STRING, &only, "Only store records, or only run handlers",
     "consume|process"},
    {"until", 0, 0, G_OPTION_ARG_STRING, &until,
     "End when every partition is read, and nothing is due within inbox.poll_interval", "idle"},
    {0},
};

static bool consume(const struct config *config, void *processor, struct error *err)
{
    if (!consumer_run(config, until != NULL, err))
        return false;
    ((struct processor_options *)processor)->until_idle = true;
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    bool consumes = !only || strcmp(only, "consume") == 0;
    bool processes = !only || strcmp(only, "process") == 0;
    if (!consumes && !processes)
        return FAIL(err, ERROR_CONFIG, "--only takes consume or process, not \"%s\"", only);
    if (until && strcmp(until, "idle") != 0)
        return FAIL(err, ERROR_CONFIG, "--until takes idle, not \"%s\"", until);
    if (consumes && (!config->inbox.topics[0] || !config->inbox.group)) {
        error_set(err, ERROR_CONFIG, "inbox.topics and inbox.group must both be set to consume");
        return FAIL_HINT(err, "set them, or only run handlers with `walpost inbox --only process`");
    }
    if (processes && !processor_check(config, err))
        return false;

    struct processor_options options = {.until_idle = until && !consumes};
    struct task tasks[2];
    size_t count = 0;
    if (consumes)
        tasks[count++] = (struct task){consume, &options};
    if (processes)
        tasks[count++] = (struct task){processor_run, &options};
    return service_serve(config, HALF_INBOX, tasks, count, err);
}

const struct command inbox_command = {
    .name = "inbox",
    .summary = "Store Kafka records in the inbox table once each, and run their handlers",
    .example =
        "walpost inbox -c walpost.ini\nwalpost inbox -c walpost.ini --only process --until idle",
    .flags = flags,
    .run = run,
};
