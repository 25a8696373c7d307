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
        if (!g_str_equal(only, half_name(*halves)))
            return FAIL(err, ERROR_CONFIG, "--only takes outbox or inbox, not \"%s\"", only);
        return true;
    }
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    *halves = halves_of(config, db);
    return db != NULL;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    unsigned halves = 0;
    if (!choose_halves(config, &halves, err))
        return false;
    bool ok = true;
    for (enum half half = HALF_OUTBOX; half <= HALF_INBOX; half++) {
        g_autoptr(GString) outcome = g_string_new(NULL);
        struct error problem;
        if (halves & half && !cleanup_table(config, half, outcome, &problem)) {
            if (!ok)
                log_failure(LOG_ERROR, err);
            *err = problem;
            ok = false;
        }
        if (outcome->len > 0)
            (void)puts(outcome->str);
    }
    return ok;
}

const struct command cleanup_command = {
    .name = "cleanup",
    .summary = "Delete published and processed rows that are past their retention",
    .example = "walpost cleanup -c walpost.ini --set cleanup.outbox_retention=1d",
    .flags = flags,
    .run = run,
};
