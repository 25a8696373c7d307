#include "cleanup/halves.h"
#include "commands/command.h"
#include "ops/status_report.h"

static gboolean as_json;

static const GOptionEntry flags[] = {
    {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Write one JSON object", NULL},
    {0},
};

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    unsigned halves = halves_of(config, db);
    struct relay_status *relay = halves & HALF_OUTBOX ? &(struct relay_status){0} : NULL;
    struct inbox_status *inbox = halves & HALF_INBOX ? &(struct inbox_status){0} : NULL;
    if (!db || (relay && !status_of_relay(db, config, relay, err)) ||
        (inbox && !status_of_inbox(db, config, inbox, err)))
        return false;
    g_autoptr(GString) out = g_string_new(NULL);
    (as_json ? status_append_json : status_append_text)(out, relay, inbox);
    (void)fputs(out->str, stdout);
    return true;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show whether the relay and the inbox are keeping up",
    .example = "walpost status -c walpost.ini\nwalpost status --json | jq .relay.lag_seconds",
    .flags = flags,
    .run = run,
};
