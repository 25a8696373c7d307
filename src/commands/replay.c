#include "relay/replay.h"

#include "base/text.h"
#include "commands/command.h"
#include "db/moment.h"
#include "relay/replay_check.h"
#include "relay/replay_rows.h"
#include "service/service.h"

static struct replay replay;
static char *from, *to;
static gboolean dry_run;

static const GOptionEntry flags[] = {
    {"from", 0, 0, G_OPTION_ARG_STRING, &from,
     "Read the WAL from the transaction that commits there", "LSN"},
    {"to", 0, 0, G_OPTION_ARG_STRING, &to, "Up to the one that commits there (default: now)",
     "LSN"},
    {"since", 0, 0, G_OPTION_ARG_STRING, &replay.since, "Read the table from " MOMENT_HELP, "TIME"},
    {"before", 0, 0, G_OPTION_ARG_STRING, &replay.before, "Up to that time", "TIME"},
    {"topic", 0, 0, G_OPTION_ARG_STRING_ARRAY, &replay.topics, "Only this topic; may be repeated",
     "GLOB"},
    {"type", 0, 0, G_OPTION_ARG_STRING_ARRAY, &replay.types, "Only this type; may be repeated",
     "GLOB"},
    {"id", 0, 0, G_OPTION_ARG_STRING_ARRAY, &replay.ids,
     "Only this event, or alone: read it from the table; may be repeated", "ID"},
    {"table", 0, 0, G_OPTION_ARG_STRING, &replay.tables, REPLAY_TABLE_HELP, "TABLES"},
    {"to-topic", 0, 0, G_OPTION_ARG_STRING, &replay.to_topic, "Publish to this topic instead",
     "TOPIC"},
    {"dry-run", 0, 0, G_OPTION_ARG_NONE, &dry_run, "List each event's id, topic and type instead",
     NULL},
    {0},
};

static bool run_replay(const struct config *config, void *unused G_GNUC_UNUSED, struct error *err)
{
    if (!replay_run(config, &replay, err))
        return false;
    log_info("%s %s", dry_run ? "would replay" : "replayed",
             count_text(replay.published, "event").text);
    return replay_check_result(&replay, err);
}

static bool run(const struct config *config, char **arguments G_GNUC_UNUSED, struct error *err)
{
    replay.dry_run = dry_run;
    return replay_check_flags(&replay, from, to, err) &&
           service_run_part(config, (struct part){run_replay}, err);
}

const struct command replay_command = {
    .name = "replay",
    .summary = "Publish events again, from the WAL or from the table, beside a running relay",
    .example = "walpost replay --from 16/B374D848 --type 'Order*'\n"
               "walpost replay --since 2h --dry-run\n"
               "walpost replay --id 41 --id 42",
    .flags = flags,
    .run = run,
};
