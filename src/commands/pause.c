/* `pause` and `resume`. */
#include "commands/command.h"
#include "inbox/store/registry.h"

#include <stdio.h>

static bool set_paused(const struct config *config, char **names, bool paused, struct error *err)
{
    if (!names[0])
        return FAIL(err, ERROR_CONFIG, "expected the name of a [handler NAME]");
    for (char **name = names; *name; name++) {
        if (!handler_named(config, *name, err))
            return false;
    }
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    GUARD(inbox_free) struct inbox *inbox = db ? inbox_load(db, config, err) : NULL;
    if (!inbox)
        return false;
    for (; *names; names++) {
        const char *name = handler_named(config, *names, err)->name;
        bool changed = false;
        if (!inbox_pause(db, inbox, name, paused, &changed, err))
            return false;
        if (paused)
            (void)printf("%s is %s\n", name,
                         changed ? "paused; attempts that are under way will finish"
                                 : "already paused");
        else
            (void)printf("%s %s\n", name, changed ? "is resumed" : "was not paused");
    }
    return true;
}

static bool run_pause(const struct config *config, char **arguments, struct error *err)
{
    return set_paused(config, arguments, true, err);
}

static bool run_resume(const struct config *config, char **arguments, struct error *err)
{
    return set_paused(config, arguments, false, err);
}

const struct command pause_command = {
    .name = "pause",
    .arguments = "HANDLER...",
    .summary = "Stop running a handler in all processes; its events wait",
    .example = "walpost pause mail -c walpost.ini",
    .run = run_pause,
};

const struct command resume_command = {
    .name = "resume",
    .arguments = "HANDLER...",
    .summary = "Run a paused handler again",
    .example = "walpost resume mail -c walpost.ini",
    .run = run_resume,
};
