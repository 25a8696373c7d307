#include "base/text.h"
#include "commands/command.h"
#include "ops/dead/letters.h"
#include "ops/dead/print.h"

#include <stdio.h>

static gboolean json, all, dry_run;
static char *tables;
static struct event_filter filter;

static const GOptionEntry flags[] = {
    {"json", 0, 0, G_OPTION_ARG_NONE, &json, "list, show: write a JSON array", NULL},
    {"all", 0, 0, G_OPTION_ARG_NONE, &all, "retry, discard: every dead letter", NULL},
    EVENT_FILTER_FLAGS(&filter),
    {"table", 0, 0, G_OPTION_ARG_STRING, &tables,
     "Only events of these outboxes, written as in outbox.table", "TABLES"},
    {"dry-run", 0, 0, G_OPTION_ARG_NONE, &dry_run, "retry, discard: list them and change nothing",
     NULL},
    {0},
};

static bool is_filtered(void)
{
    return tables || event_filter_is_set(&filter);
}

struct listing {
    bool whole;
    struct print_column columns[9];
    int64_t count;
};

static void print_letter(void *context, const char *letter)
{
    struct listing *listing = context;
    bool first = listing->count++ == 0;
    g_autoptr(GString) out = g_string_new(NULL);
    if (json) {
        g_string_printf(out, "%s\n%s", first ? "[" : ",", letter);
    } else if (listing->whole) {
        print_whole(g_string_append(out, first ? "" : "\n"), letter);
    } else {
        if (first)
            print_table_heading(out, listing->columns);
        print_table_row(out, listing->columns, letter);
    }
    (void)fputs(out->str, stdout);
}

static bool fans_out(const struct config *config)
{
    for (guint i = 0; i < config->handlers->len; i++) {
        if (((const struct handler_config *)config->handlers->pdata[i])->fan_out)
            return true;
    }
    return false;
}

static void choose_columns(const struct letters *letters, struct print_column *column)
{
    *column++ = (struct print_column){"side", "SIDE", 5};
    *column++ = (struct print_column){"id", "ID", 36};
    *column++ = (struct print_column){"dead_at", "SINCE (UTC)", 19, .is_time = true};
    *column++ = (struct print_column){"topic", "TOPIC", 20};
    *column++ = (struct print_column){"type", "TYPE", 24};
    if (letters->outboxes && letters->outboxes->is_many)
        *column++ = (struct print_column){"table", "TABLE", 24};
    if (fans_out(letters->config))
        *column++ = (struct print_column){"handler", "HANDLER", 12};
    *column = (struct print_column){"reason", "REASON"};
}

static bool print_letters(struct letters *letters, struct listing *listing, struct error *err)
{
    choose_columns(letters, listing->columns);
    if (!letters_list(letters, listing->whole, print_letter, listing, err))
        return false;
    if (json)
        (void)puts(listing->count ? "\n]" : "[]");
    else if (listing->count == 0)
        (void)puts(is_filtered() ? "no dead letter matches" : "no dead letters");
    return true;
}

static bool list(struct letters *letters, struct error *err)
{
    return print_letters(letters, &(struct listing){0}, err);
}

static bool show(struct letters *letters, struct error *err)
{
    return print_letters(letters, &(struct listing){.whole = true}, err);
}

/* A filter with a slip in it must not look like a job done. */
static bool check_any_matched(int64_t count, struct error *err)
{
    if (count > 0 || !is_filtered())
        return true;
    error_set(err, ERROR_FAILED, "no dead letter matches");
    return FAIL_HINT(err, "`walpost dead list` shows them all");
}

static bool retry(struct letters *letters, struct error *err)
{
    struct retried retried = {0};
    bool ok = letters_retry(letters, &retried, err);
    if (letters->relay)
        (void)printf("relay: %s sent\n", number_text(retried.published).text);
    if (letters->inbox)
        (void)printf("inbox: %s pending again\n", number_text(retried.pending).text);
    if (!ok)
        return false;
    if (retried.refused > 0)
        return FAIL(err, ERROR_FAILED, "%s failed again", number_text(retried.refused).text);
    return check_any_matched(retried.published + retried.pending, err);
}

static bool discard(struct letters *letters, struct error *err)
{
    int64_t count = 0;
    if (!letters_discard(letters, &count, err))
        return false;
    (void)printf("%s discarded\n", number_text(count).text);
    return check_any_matched(count, err);
}

static const struct action {
    const char *name;
    const char *usage;
    bool takes_ids, changes;
    bool (*run)(struct letters *letters, struct error *err);
} actions[] = {
    {"list", "[filters] [--json]", false, false, list},
    {"show", "ID... or filters, and [--json]", true, false, show},
    {"retry", "ID..., filters or --all, and [--dry-run]", true, true, retry},
    {"discard", "ID..., filters or --all, and [--dry-run]", true, true, discard},
};

static bool flags_fit(const struct action *action, bool has_ids)
{
    if (action->changes ? json : all || dry_run)
        return false;
    if (has_ids)
        return action->takes_ids && !all;
    return !action->takes_ids || all || is_filtered();
}

static const struct action *find_action(char **arguments, struct error *err)
{
    for (size_t i = 0; arguments[0] && i < G_N_ELEMENTS(actions); i++) {
        const struct action *action = &actions[i];
        if (strcmp(action->name, arguments[0]) != 0)
            continue;
        if (flags_fit(action, arguments[1] != NULL))
            return action;
        error_set(err, ERROR_CONFIG, "`walpost dead %s` takes %s", action->name, action->usage);
        return NULL;
    }
    error_set(err, ERROR_CONFIG, "`walpost dead` takes list, show, retry or discard");
    return NULL;
}

static bool run(const struct config *config, char **arguments, struct error *err)
{
    const struct action *action = find_action(arguments, err);
    if (!action)
        return false;
    struct letters_choice choice = {.ids = arguments[1] ? arguments + 1 : NULL,
                                    .tables = tables,
                                    .filter = &filter,
                                    .to_change = action->changes};
    GUARD(letters_close) struct letters *letters = letters_open(config, 0, err);
    if (!letters || !letters_choose(letters, &choice, err))
        return false;
    if (!dry_run)
        return action->run(letters, err);
    struct listing listing = {0};
    if (!print_letters(letters, &listing, err))
        return false;
    (void)printf("would %s %s\n", action->name, count_text(listing.count, "dead letter").text);
    return true;
}

const struct command dead_command = {
    .name = "dead",
    .arguments = "list | show ID... | retry ID... | discard ID...",
    .summary = "List, show, retry or discard the dead letters of the relay and the inbox",
    .example = "walpost dead list -c walpost.ini\nwalpost dead retry --all -c walpost.ini\n"
               "walpost dead retry --handler sms --since 2h --error timeout --dry-run",
    .flags = flags,
    .run = run,
};
