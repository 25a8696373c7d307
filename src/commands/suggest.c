#include "suggest/suggest.h"

#include "commands/command.h"

#include <stdio.h>

static bool run(const struct config *config, char **arguments, struct error *err)
{
    if (arguments[0] && arguments[1])
        return FAIL(err, ERROR_CONFIG, "suggest takes one table at most");
    g_autoptr(GString) section = g_string_new(NULL);
    g_autoptr(GString) preview = g_string_new(NULL);
    bool ok = suggest_run(config, arguments[0], section, preview, err);
    (void)fputs(section->str, stdout);
    (void)fflush(stdout);
    if (preview->len > 0)
        (void)fprintf(stderr, "\n%s", preview->str);
    return ok;
}

const struct command suggest_command = {
    .name = "suggest",
    .arguments = "[TABLE]",
    .summary = "Print an [outbox] section for a table that you already have",
    .example = "walpost suggest app.outbox_events -c walpost.ini >> walpost.ini",
    .flags = (const GOptionEntry[]){{0}},
    .run = run,
};
