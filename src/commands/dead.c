#include "base/text.h"
#include "commands/command.h"
#include "ops/dead/letters.h"
#include "ops/dead/print.h"

#include <stdio.h>

static gboolean json, all;

static const GOptionEntry flags[] = {
    {"json", 0, 0, G_OPTION_ARG_NONE, &json, "list, show: write a JSON array", NULL},
    {"all", 0, 0, G_OPTION_ARG_NONE, &all, "retry, discard: every dead letter", NULL},
    {0},
};

struct listing {
    bool whole;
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
            print_heading(out);
        print_summary(out, letter);
    }
    (void)fputs(out->str, stdout);
}

static bool list(struct letters *letters, char *const *ids, struct error *err)
{
    struct listing listing = {.whole = ids != NULL};
    if (!letters_list(letters, ids, listing.whole, print_letter, &listing, err))
        return false;
    if (json)
        (void)puts(listing.count ? "\n]" : "[]");
    else if (listing.count == 0)
        (void)puts("no dead letters");
    return true;
}

static bool retry(struct letters *letters, char *const *ids, struct error *err)
{
    struct retried retried = {0};
    bool ok = letters_retry(letters, ids, &retried, err);
    if (letters->relay)
        (void)printf("relay: %s sent\n", number_text(retried.published).text);
    if (letters->inbox)
        (void)printf("inbox: %s pending again\n", number_text(retried.pending).text);
    if (ok && retried.refused > 0)
        return FAIL(err, ERROR_FAILED, "%s failed again", number_text(retried.refused).text);
    return ok;
}

static bool discard(struct letters *letters, char *const *ids, struct error *err)
{
    int64_t count = 0;
    if (!letters_discard(letters, ids, &count, err))
        return false;
    (void)printf("%s discarded\n", number_text(count).text);
    return true;
}

static const struct action {
    const char *name;
    const char *usage;
    bool takes_ids, changes;
    bool (*run)(struct letters *letters, char *const *ids, struct error *err);
} actions[] = {
    {"list", "[--json]", false, false, list},
    {"show", "ID... [--json]", true, false, list},
    {"retry", "ID... or --all", true, true, retry},
    {"discard", "ID... or --all", true, true, discard},
};

static const struct action *find_action(char **arguments, struct error *err)
{
    for (size_t i = 0; arguments[0] && i < G_N_ELEMENTS(actions); i++) {
        const struct action *action = &actions[i];
        if (strcmp(action->name, arguments[0]) != 0)
            continue;
        if ((action->changes ? json : all) ||
            (arguments[1] != NULL) != (action->takes_ids && !all)) {
            error_set(err, ERROR_CONFIG, "`walpost dead %s` takes %s", action->name, action->usage);
            return NULL;
        }
        return action;
    }
    error_set(err, ERROR_CONFIG, "`walpost dead` takes list, show, retry or discard");
    return NULL;
}

static bool run(const struct config *config, char **arguments, struct error *err)
{
    const struct action *action = find_action(arguments, err);
    if (!action)
        return false;
    char *const *ids = arguments[1] ? arguments + 1 : NULL;
    GUARD(letters_close) struct letters *letters = letters_open(config, err);
    return letters && letters_check_ids(letters, ids, err) && action->run(letters, ids, err);
}

const struct command dead_command = {
    .name = "dead",
    .arguments = "list | show ID... | retry ID... | discard ID...",
    .summary = "List, show, retry or discard the dead letters of the relay and the inbox",
    .example = "walpost dead list -c walpost.ini\nwalpost dead retry --all -c walpost.ini",
    .flags = flags,
    .run = run,
};
