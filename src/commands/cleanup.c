#include "cleanup/cleanup.h"

#include "commands/command.h"

#include <stdio.h>

static bool clean(const struct config *config, enum side side, struct error *err)
{
    if (!(sides_of(config) & side))
        return true;
    g_autoptr(GString) outcome = g_string_new(NULL);
    if (!cleanup_table(config, side, outcome, err))
        return false;
    (void)puts(outcome->str);
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    return clean(config, SIDE_OUTBOX, err) && clean(config, SIDE_INBOX, err);
}

const struct command cleanup_command = {
    .name = "cleanup",
    .summary = "Delete published and processed rows that are past their retention",
    .example = "walpost cleanup -c walpost.ini --set cleanup.outbox_retention=1d",
    .run = run,
};
