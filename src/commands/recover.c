#include "commands/command.h"
#include "relay/relay.h"
#include "service/service.h"

static gboolean all;

static const GOptionEntry flags[] = {
    {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Publish every row of the table, not only the pending",
     NULL},
    {0},
};

static bool recover(const struct config *config, void *unused G_GNUC_UNUSED, struct error *err)
{
    return relay_recover(config, all ? BACKFILL_ALL : BACKFILL_PENDING, err);
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    return service_run_part(config, (struct part){recover}, err);
}

const struct command recover_command = {
    .name = "recover",
    .summary = "After a gap, make a new slot and publish the rows that the table still holds",
    .example = "walpost recover -c walpost.ini",
    .flags = flags,
    .run = run,
};
