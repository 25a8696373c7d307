#include "commands/command.h"
#include "config/reference.h"

#include <stdio.h>

static bool run(const struct config *config G_GNUC_UNUSED, char **arguments G_GNUC_UNUSED,
                struct error *err G_GNUC_UNUSED)
{
    g_autoptr(GString) page = g_string_new(NULL);
    reference_append(page);
    (void)fputs(page->str, stdout);
    return true;
}

const struct command options_command = {
    .name = "options",
    .summary = "List every configuration option with its default",
    .example = "walpost options | less",
    .needs_no_config = true,
    .run = run,
};
