#include "cleanup/cleanup.h"

#include "commands/command.h"

#include <stdio.h>

static char *only;

static const GOptionEntry flags[] = {
    {"only", 0, 0, G_OPTION_ARG_STRING, &only, "Clean just that table", "outbox|inbox"},
    {0},
};

static bool choose_halves(const struct config *config, unsigned *halves, struct error *err)
{
    if (only) {
        *halves = g_str_equal(only, "inbox") ? HALF_INBOX : HALF_OUTBOX;
        return g_str_equal(only, half_name(*halves)) ||
               FAIL(err, ERROR_CONFIG, "--only takes outbox or inbox, not \"%s\"", only);
    }
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    *halves = halves_of(config, db);
    return db != NULL;
}

static bool clean(const struct config *config, enum half half, struct error *err)
{
    g_autoptr(GString) outcome = g_string_new(NULL);
    if (!cleanup_table(config, half, outcome, err))
        return false;
    (void)puts(outcome->str);
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    unsigned halves = 0;
    return choose_halves(config, &halves, err) &&
           (!(halves & HALF_OUTBOX) || clean(config, HALF_OUTBOX, err)) &&
           (!(halves & HALF_INBOX) || clean(config, HALF_INBOX, err));
}

const struct command cleanup_command = {
    .name = "cleanup",
    .summary = "Delete published and processed rows that are past their retention",
    .example = "walpost cleanup -c walpost.ini --set cleanup.outbox_retention=1d",
    .flags = flags,
    .run = run,
};
