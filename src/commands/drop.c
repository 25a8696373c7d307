#include "setup/drop.h"

#include "commands/command.h"

static gboolean force;

static const GOptionEntry flags[] = {
    {"force", 0, 0, G_OPTION_ARG_NONE, &force, "Even while events are unpublished", NULL},
    {0},
};

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    return drop_run(config, force, err);
}

const struct command drop_command = {
    .name = "drop",
    .summary = "Remove the slots and the publication that walpost made, never a table",
    .example = "walpost relay --until now && walpost drop",
    .flags = flags,
    .run = run,
};
