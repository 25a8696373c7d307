#include "config/inbox.h"

#define FIELD(name) offsetof(struct inbox_config, name)
#define DAY_MS (24 * 3600 * 1000LL)

static const struct option options[] = {
    {"table", OPTION_TEXT, FIELD(table), "public.inbox",
     "As in SQL: mixed-case names need double quotes, and a name without a schema is looked for on "
     "the `search_path`."},
    {"topics", OPTION_LIST, FIELD(topics), "",
     "The topics to consume, comma separated. One that starts with `^` is a regular expression."},
    {"group", OPTION_TEXT, FIELD(group), "",
     "The consumer group. Processes that fill the same table share one."},
    {"format", OPTION_CHOICE, FIELD(format), "plain", "The records' format.",
     .choices = FORMAT_CHOICES},
    {"type_header", OPTION_TEXT, FIELD(type_header), "type",
     "The header that holds the type. Where a record has no type, its topic is the type."},
    {"workers", OPTION_NUMBER, FIELD(workers), "4",
     "How many SQL handlers run at once, each on a connection of its own.", .least = 1,
     .most = 256},
    {"poll_interval", OPTION_DURATION, FIELD(poll_interval_ms), "1500ms",
     "How often the processor looks for rows that came with no NOTIFY.", .least = 10,
     .most = DAY_MS},
    {"max_attempts", OPTION_NUMBER, FIELD(max_attempts), "30",
     "After this many failures an event is dead, and the next of its key runs.", .least = 1,
     .most = 1000000000},
    {"retry_delay", OPTION_DURATION, FIELD(retry_delay_ms), "1s",
     "The wait after a first failure. It doubles with each further one, with jitter.", .least = 1,
     .most = 365 * DAY_MS},
    {"retry_max_delay", OPTION_DURATION, FIELD(retry_max_delay_ms), "1h",
     "The longest wait between attempts, unless a receiver asks for more.", .least = 1,
     .most = 365 * DAY_MS},
    {"lease", OPTION_DURATION, FIELD(lease_ms), "10s",
     "How long after a process dies or freezes others take over the events that it had claimed.",
     .least = 1000, .most = DAY_MS},
    {"on_unhandled", OPTION_CHOICE, FIELD(on_unhandled), "skip",
     "An event whose type has no handler is marked processed and skipped, becomes a dead letter, "
     "or "
     "is left pending for another poller.",
     .choices = "skip|park|leave"},
    {"remember_handlers", OPTION_DURATION, FIELD(remember_handlers_ms), "15m",
     "For this long after a process with other handlers was last seen, their events wait for it.",
     .least = 1000, .most = 365 * DAY_MS},
    {0},
};

static bool check_topic(const char *topic, struct error *err)
{
    if (topic[0] == '^' || g_regex_match_simple("^[a-zA-Z0-9._-]{1,249}\\z", topic, 0, 0))
        return true;
    error_set(err, ERROR_CONFIG, "inbox.topics: \"%s\" is not a topic's name", topic);
    return FAIL_HINT(err, "put commas between topics, and ^ before a regular expression");
}

static bool check(const struct config *config G_GNUC_UNUSED, const void *values, struct error *err)
{
    const struct inbox_config *inbox = values;
    if (!inbox->table)
        return FAIL(err, ERROR_CONFIG, "inbox.table cannot be empty");
    for (char **topic = inbox->topics; *topic; topic++) {
        if (!check_topic(*topic, err))
            return false;
    }
    return true;
}

const struct section inbox_section = {"inbox", "The consumer and the processor.", options, check};
