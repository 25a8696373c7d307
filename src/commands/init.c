#include "setup/init.h"

#include "commands/command.h"
#include "commands/each.h"
#include "setup/grants.h"
#include "setup/script.h"

#include <stdio.h>

static char *print, *only, *role;
static char **handlers;
static gboolean adopt, application;

static const GOptionEntry flags[] = {
    {"print", 0, 0, G_OPTION_ARG_STRING, &print,
     "Change nothing, and write that part's SQL for Flyway or a DBA", "schema|grants|slot"},
    {"role", 0, 0, G_OPTION_ARG_STRING, &role,
     "The role for --print grants (default: the configured one)", "NAME"},
    {"handler", 0, 0, G_OPTION_ARG_STRING_ARRAY, &handlers,
     "With --print grants: a role that works for this worker handler and does no more; may be "
     "repeated",
     "NAME"},
    {"application", 0, 0, G_OPTION_ARG_NONE, &application,
     "With --print grants: a role that saves, emits and schedules events", NULL},
    {"adopt", 0, 0, G_OPTION_ARG_NONE, &adopt,
     "Go on from another tool's slot, named in relay.slot, with no backfill", NULL},
    {"only", 0, 0, G_OPTION_ARG_STRING, &only,
     "Set up one half (default: the inbox if it is configured; the outbox if it is configured, its "
     "table exists, or the inbox is not configured)",
     "outbox|inbox"},
    {0},
};

static bool print_script(const struct config *config, enum parts parts, struct error *err)
{
    g_autoptr(GString) script = g_string_new(NULL);
    bool ok = false;
    if (strcmp(print, "schema") == 0)
        ok = script_schema(script, config, parts, err);
    else if (strcmp(print, "grants") == 0)
        ok = grants_script(script, config,
                           &(struct grants_request){parts, role, handlers, application}, err);
    else if (strcmp(print, "slot") == 0 && parts != PARTS_INBOX)
        ok = script_slot(script, config, err);
    else
        error_set(err, ERROR_CONFIG, "--print takes schema, grants or, for an outbox, slot");
    if (ok)
        (void)fputs(script->str, stdout);
    return ok;
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    if (only && strcmp(only, "outbox") != 0 && strcmp(only, "inbox") != 0)
        return FAIL(err, ERROR_CONFIG, "--only takes outbox or inbox");
    enum parts parts = !only ? PARTS_AUTO : *only == 'o' ? PARTS_OUTBOX : PARTS_INBOX;
    if (role && g_strcmp0(print, "grants") != 0)
        return FAIL(err, ERROR_CONFIG, "--role goes with --print grants");
    if ((handlers || application) && g_strcmp0(print, "grants") != 0)
        return FAIL(err, ERROR_CONFIG, "--handler and --application go with --print grants");
    if (adopt && (print || parts == PARTS_INBOX))
        return FAIL(err, ERROR_CONFIG, "--adopt goes with neither --print nor --only inbox");
    return print ? print_script(config, parts, err) : init_run(config, parts, adopt, err);
}

static bool init_one(const struct config *config, GString *output G_GNUC_UNUSED, struct error *err)
{
    return run(config, NULL, err);
}

static bool run_many(const struct config_source *source, struct error *err)
{
    if (print || adopt)
        return FAIL(err, ERROR_CONFIG,
                    "--print and --adopt take one pipeline: choose it with --pipeline NAME");
    return each_pipeline(source, (struct each){init_one, each_print_name}, err);
}

const struct command init_command = {
    .name = "init",
    .summary = "Create or upgrade the tables, the publication and the slot; safe to repeat",
    .example = "walpost init -c walpost.ini\nwalpost init --print schema > V7__walpost.sql",
    .flags = flags,
    .run = run,
    .run_many = run_many,
};
