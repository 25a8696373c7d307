#include "inbox/process/reprocess.h"

#include "base/text.h"
#include "commands/command.h"
#include "db/moment.h"

#include <stdio.h>

static struct reprocess filters;
static gboolean skipped, resend, dry_run;

static const GOptionEntry flags[] = {
    {"since", 0, 0, G_OPTION_ARG_STRING, &filters.since, "Rows received from " MOMENT_HELP, "TIME"},
    {"before", 0, 0, G_OPTION_ARG_STRING, &filters.before, "Up to that time", "TIME"},
    {"topic", 0, 0, G_OPTION_ARG_STRING_ARRAY, &filters.topics, "Only this topic; may be repeated",
     "GLOB"},
    {"type", 0, 0, G_OPTION_ARG_STRING_ARRAY, &filters.types, "Only this type; may be repeated",
     "GLOB"},
    {"id", 0, 0, G_OPTION_ARG_STRING_ARRAY, &filters.ids, "Only this event; may be repeated", "ID"},
    {"skipped", 0, 0, G_OPTION_ARG_NONE, &skipped, "Only events that no handler matched", NULL},
    {"resend", 0, 0, G_OPTION_ARG_NONE, &resend, "Send webhooks and e-mail again too", NULL},
    {"dry-run", 0, 0, G_OPTION_ARG_NONE, &dry_run, "Only count the rows", NULL},
    {0},
};

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    if (!filters.since && !filters.ids && !skipped)
        return FAIL(err, ERROR_CONFIG,
                    "reprocess takes --since TIME [--before TIME], --id ID, or --skipped");
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    if (!db)
        return false;
    g_autofree char *since = NULL;
    g_autofree char *before = NULL;
    if ((filters.since && !(since = moment_parse(db, "--since", filters.since, err))) ||
        (filters.before && !(before = moment_parse(db, "--before", filters.before, err))))
        return false;
    /* Both are ISO times in UTC, which sort as text. */
    if (since && before && strcmp(before, since) <= 0)
        return FAIL(err, ERROR_CONFIG, "--before must be later than --since");

    struct reprocess request = filters;
    request.since = since;
    request.before = before;
    request.skipped = skipped;
    request.resend = resend;
    request.dry_run = dry_run;
    GUARD(inbox_free) struct inbox *inbox = inbox_load(db, config, err);
    if (!inbox || !reprocess_run(db, inbox, &request, err))
        return false;
    (void)printf("%s %s pending again\n", number_text(request.chosen).text,
                 dry_run ? "would be" : "made");
    if (request.withheld > 0)
        (void)printf("%s left alone: webhooks and e-mail are sent again only with --resend\n",
                     number_text(request.withheld).text);
    if (request.unhandled > 0)
        (void)printf("%s left alone: no handler matches their type yet\n",
                     number_text(request.unhandled).text);
    return true;
}

const struct command reprocess_command = {
    .name = "reprocess",
    .summary = "Make processed inbox rows pending again, so that their handlers run once more",
    .example = "walpost reprocess --since 2h --type 'Order*' --dry-run",
    .flags = flags,
    .run = run,
};
