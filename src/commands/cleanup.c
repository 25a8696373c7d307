#include "cleanup/cleanup.h"

#include "commands/command.h"

#include <stdio.h>

static char *only;

static const GOptionEntry flags[] = {
    {"only", 0, 0, G_OPTION_ARG_STRING, &only, "Clean just that table", "outbox|inbox"},
    {0},
};

static bool choose_sides(const struct config *config, unsigned *sides, struct error *err)
{
    if (only) {
        *sides = g_str_equal(only, "inbox") ? SIDE_INBOX : SIDE_OUTBOX;
        return g_str_equal(only, side_name(*sides)) ||
               FAIL(err, ERROR_CONFIG, "--only takes outbox or inbox, not \"%s\"", only);
    }
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    *sides = sides_of(config, db);
    return db != NULL;
}

static bool clean(const struct config *config, enum side side, struct error *err)
{
    g_autoptr(GString) outcome = g_string_new(NULL);
    if (!cleanup_table(config, side, outcome, err))
        return false;
    (void)puts(outcome->str);
    return true;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    unsigned sides = 0;
    return choose_sides(config, &sides, err) &&
           (!(sides & SIDE_OUTBOX) || clean(config, SIDE_OUTBOX, err)) &&
           (!(sides & SIDE_INBOX) || clean(config, SIDE_INBOX, err));
}

const struct command cleanup_command = {
    .name = "cleanup",
    .summary = "Delete published and processed rows that are past their retention",
    .example = "walpost cleanup -c walpost.ini --set cleanup.outbox_retention=1d",
    .flags = flags,
    .run = run,
};
