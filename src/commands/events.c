#include "ops/events/events.h"

#include "base/json.h"
#include "base/text.h"
#include "commands/command.h"
#include "ops/dead/print.h"

#include <stdio.h>

enum {
    WAITING = EVENT_PENDING | EVENT_RETRYING | EVENT_SCHEDULED,
};

static struct event_filter filter;
static char **state_flags;
static gboolean json, all, dry_run;

static const GOptionEntry flags[] = {
    {"state", 0, 0, G_OPTION_ARG_STRING_ARRAY, &state_flags,
     "pending, retrying, scheduled, dead, skipped, done or discarded; may be repeated", "STATE"},
    EVENT_FILTER_FLAGS(&filter),
    {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
    {"all", 0, 0, G_OPTION_ARG_NONE, &all, "cancel: every event that is still waiting", NULL},
    {"dry-run", 0, 0, G_OPTION_ARG_NONE, &dry_run,
     "retry, cancel: list the events, and change nothing", NULL},
    {0},
};

static const struct print_column columns[] = {
    {"state", "STATE", 9},
    {"id", "ID", 36},
    {"time", "TIME (UTC)", 19, .is_time = true},
    {"handler", "HANDLER", 12},
    {"type", "TYPE", 24},
    {"key", "KEY", 12},
    {"attempts", "ATTEMPTS", 8},
    {"last_error", "LAST ERROR", 0},
    {0},
};

static const struct action {
    const char *name;
    unsigned takes;      /* the states that it can be given, and that ids are looked for in */
    unsigned by_default; /* where neither a state nor an id is given */
    bool (*change)(struct events *events, int64_t *count, struct error *err);
    const char *outcome;
    bool needs_choice; /* because it cannot be undone */
    bool shows_whole;
} actions[] = {
    {"list", EVENT_ANY_STATE, WAITING | EVENT_DEAD},
    {"show", EVENT_ANY_STATE, EVENT_ANY_STATE, .needs_choice = true, .shows_whole = true},
    /* Sending every reminder early is never what a bare `retry` means. */
    {"retry", EVENT_RETRYING | EVENT_SCHEDULED, EVENT_RETRYING, events_retry, "made due now"},
    {"cancel", WAITING, WAITING, events_cancel, "cancelled", .needs_choice = true},
};

struct listing {
    bool whole;
    int64_t count;
};

static void print_event(void *context, const char *event)
{
    struct listing *listing = context;
    bool first = listing->count++ == 0;
    g_autoptr(GString) out = g_string_new(NULL);
    if (json) {
        g_string_printf(out, "%s\n%s", first ? "[" : ",", event);
    } else if (listing->whole) {
        print_whole(g_string_append(out, first ? "" : "\n"), event);
    } else {
        if (first)
            print_table_heading(out, columns);
        print_table_row(out, columns, event);
    }
    (void)fputs(out->str, stdout);
}

static bool list(struct events *events, const struct action *action, struct error *err)
{
    struct listing listing = {.whole = action->shows_whole};
    if (!events_list(events, print_event, &listing, err))
        return false;
    if (json)
        (void)puts(listing.count ? "\n]" : "[]");
    else if (action->change)
        (void)printf("%s would be %s\n", count_text(listing.count, "event").text, action->outcome);
    else if (listing.count == 0)
        (void)puts("no such events");
    return true;
}

static bool change(struct events *events, const struct action *action, bool has_ids,
                   struct error *err)
{
    int64_t count = 0;
    if (!action->change(events, &count, err))
        return false;
    if (json) {
        g_autoptr(GString) out = g_string_new(NULL);
        json_open(out, NULL, '{');
        json_put_number(out, "changed", count);
        json_close(out, '}');
        (void)puts(out->str);
    } else {
        (void)printf("%s %s\n", count_text(count, "event").text, action->outcome);
    }
    if (has_ids && count == 0)
        return FAIL(err, ERROR_FAILED, "too late: a handler has taken the event");
    return true;
}

static bool add_state(const struct action *action, const char *name, unsigned *states,
                      struct error *err)
{
    unsigned state = event_state_parse(name, err);
    if (!state)
        return false;
    *states |= state;
    if (state & action->takes)
        return true;
    error_set(err, ERROR_CONFIG, "`walpost events %s` does not take %s events", action->name, name);
    return FAIL_HINT(
        err,
        "`walpost dead` is for dead events, and `walpost reprocess` for skipped and done ones");
}

static bool read_states(const struct action *action, bool has_ids, unsigned *states,
                        struct error *err)
{
    if (!state_flags) {
        *states = has_ids ? action->takes : action->by_default;
        return true;
    }
    g_autofree char *joined = g_strjoinv(",", state_flags);
    g_auto(GStrv) names = g_strsplit(joined, ",", -1);
    if (!names[0])
        return add_state(action, "", states, err);
    for (char **name = names; *name; name++) {
        if (!add_state(action, g_strstrip(*name), states, err))
            return false;
    }
    return true;
}

static const struct action *find_action(const char *name, struct error *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
        if (strcmp(actions[i].name, name) == 0)
            return &actions[i];
    }
    error_set(err, ERROR_CONFIG, "`walpost events` takes list, show, retry or cancel");
    return NULL;
}

static bool run(const struct config *config, char **arguments, struct error *err)
{
    const struct action *action = find_action(arguments[0] ? arguments[0] : "list", err);
    char *const *ids = arguments[0] && arguments[1] ? arguments + 1 : NULL;
    unsigned states = 0;
    if (!action || !read_states(action, ids != NULL, &states, err))
        return false;
    if (action->needs_choice && !ids && !state_flags && !all && !event_filter_is_set(&filter))
        return FAIL(err, ERROR_CONFIG,
                    "`walpost events %s` takes ID..., a filter such as --handler, or --all",
                    action->name);
    for (char **name = filter.handlers; name && *name; name++) {
        if (!handler_named(config, *name, err))
            return false;
    }

    struct events_choice choice = {states, &filter, ids, .only_steerable = action->change != NULL};
    GUARD(events_close) struct events *events = events_open(config, 0, err);
    if (!events || !events_choose(events, choice, err))
        return false;
    if (ids && !events_check_ids(events, err))
        return false;
    if (!action->change || dry_run)
        return list(events, action, err);
    return change(events, action, ids != NULL, err);
}

const struct command events_command = {
    .name = "events",
    .arguments = "[list | show | retry | cancel] [ID...]",
    .summary = "List events by state, run waiting ones now, or give them up",
    .example = "walpost events --state retrying --handler mail\n"
               "walpost events retry --handler mail\n"
               "walpost events cancel --state scheduled --key patient-17 --dry-run",
    .flags = flags,
    .run = run,
};
