#include "format/debezium/route.h"
#include "import/steps.h"

#define ROUTER_CLASS "io.debezium.transforms.outbox.EventRouter"

struct carried {
    const char *key, *option;
    const char *map; /* as for draft_take_choice(); NULL copies the value */
};

static const struct carried router_settings[] = {
    {"table.field.event.id", "outbox.id_column"},
    {"table.field.event.payload", "outbox.payload_column"},
    {"route.by.field", "debezium.route_column"},
    {"table.field.event.timestamp", "debezium.timestamp_column"},
    {"tracing.span.context.field", "debezium.trace_column"},
    {"route.tombstone.on.empty.payload", "debezium.tombstone_on_empty", BOOLEAN_CHOICES},
    {"table.expand.json.payload", "debezium.expand_json", BOOLEAN_CHOICES},
    {"table.json.payload.null.behavior", "debezium.expand_keeps_nulls",
     "ignore=false|optional_bytes=true"},
    {"table.json.payload.empty.array.behavior", "debezium.expand_keeps_empty_arrays",
     "ignore=false|optional_string=true"},
    {0},
};

static const struct carried connector_settings[] = {
    {"decimal.handling.mode", "debezium.decimals", "precise|double|string"},
    {"time.precision.mode", "debezium.times", "adaptive|adaptive_time_microseconds|connect"},
    {"binary.handling.mode", "debezium.binary", "bytes|base64|base64-url-safe|hex"},
    {0},
};

static const char *under(struct draft *draft, const char *prefix, const char *key)
{
    return draft_printf(draft, "%s%s", prefix, key);
}

static void carry(struct draft *draft, const char *prefix, const struct carried *setting)
{
    for (; setting->key; setting++) {
        const char *key = under(draft, prefix, setting->key);
        const char *value = setting->map ? draft_take_choice(draft, CONNECTOR, key, setting->map)
                                         : draft_take(draft, CONNECTOR, key);
        draft_set(draft, setting->option, value && *value ? value : NULL);
    }
}

static void take_all(struct draft *draft, const char *prefix)
{
    g_autoptr(GList) keys = draft_leftovers(draft, CONNECTOR);
    for (const GList *key = keys; key; key = key->next) {
        if (g_str_has_prefix(key->data, prefix))
            (void)draft_take(draft, CONNECTOR, key->data);
    }
}

/* Returns the prefix of the router's settings, and refuses every other transform. */
static const char *find_router(struct draft *draft)
{
    const char *list = draft_take_resolved(draft, CONNECTOR, "transforms");
    g_auto(GStrv) aliases = g_strsplit(list ? list : "", ",", -1);
    const char *found = NULL;
    for (char **alias = aliases; *alias; alias++) {
        if (!*g_strstrip(*alias))
            continue;
        const char *prefix = draft_printf(draft, "transforms.%s.", *alias);
        const char *type = draft_take_resolved(draft, CONNECTOR, under(draft, prefix, "type"));
        if (!found && g_strcmp0(type, ROUTER_CLASS) == 0) {
            found = prefix;
            continue;
        }
        draft_refuse(
            draft, CONNECTOR, under(draft, prefix, "type"),
            type ? draft_printf(draft, "walpost runs one outbox router, and no %.200s", type)
                 : "it is missing");
        take_all(draft, prefix);
    }
    if (!found)
        draft_refuse(draft, CONNECTOR, "transforms",
                     "it lacks " ROUTER_CLASS "; walpost relays an outbox, not all changes");
    return found;
}

/* A predicate that lets the outbox's records through only keeps heartbeats from the router. */
static void check_predicate(struct draft *draft, const char *prefix, const char *topic)
{
    const char *key = under(draft, prefix, "predicate");
    const char *alias = draft_take_resolved(draft, CONNECTOR, key);
    const char *negate =
        draft_take_choice(draft, CONNECTOR, under(draft, prefix, "negate"), BOOLEAN_CHOICES);
    if (!alias || !*alias || !topic)
        return;
    const char *type =
        draft_take_resolved(draft, CONNECTOR, draft_printf(draft, "predicates.%s.type", alias));
    const char *pattern =
        draft_take_resolved(draft, CONNECTOR, draft_printf(draft, "predicates.%s.pattern", alias));
    g_autoptr(GRegex) whole =
        type && g_str_has_suffix(type, "TopicNameMatches") && pattern
            ? g_regex_new(draft_printf(draft, "\\A(?:%s)\\z", pattern), 0, 0, NULL)
            : NULL;
    if (whole && g_regex_match(whole, topic, 0, NULL) == (g_strcmp0(negate, "true") != 0))
        draft_ignore(draft, CONNECTOR, key, "it holds for every row of the outbox");
    else
        draft_refuse(draft, CONNECTOR, key,
                     "walpost routes every row, and takes only a TopicNameMatches that holds for "
                     "the outbox's topic");
}

static void import_route(struct draft *draft, const char *prefix)
{
    const char *regex_key = under(draft, prefix, "route.topic.regex");
    const char *replacement_key = under(draft, prefix, "route.topic.replacement");
    const char *regex = draft_take(draft, CONNECTOR, regex_key);
    const char *replacement = draft_take(draft, CONNECTOR, replacement_key);
    draft_set(draft, "debezium.route_regex", regex);
    draft_set(draft, "debezium.route_replacement", replacement);

    struct debezium_config trial = {
        .route_regex = (char *)(regex ? regex : ROUTE_REGEX),
        .route_replacement = (char *)(replacement ? replacement : ROUTE_REPLACEMENT),
    };
    /* A reference is checked when the relay starts. */
    if (g_regex_match_simple(
            "\\$\\{(env|file):", under(draft, trial.route_regex, trial.route_replacement), 0, 0))
        return;
    struct error err;
    GUARD(route_free) struct route *route = route_new(&trial, &err);
    if (!route)
        draft_refuse(draft, CONNECTOR,
                     g_str_has_prefix(err.text, "debezium.route_regex") ? regex_key
                                                                        : replacement_key,
                     err.text);
}

static void import_placements(struct draft *draft, const char *prefix)
{
    const char *key = under(draft, prefix, "table.fields.additional.placement");
    const char *list = draft_take_resolved(draft, CONNECTOR, key);
    g_auto(GStrv) entries = g_strsplit(list ? list : "", ",", -1);
    for (char **entry = entries; *entry; entry++) {
        enum place place = PLACE_HEADER;
        g_auto(GStrv) names = placement_parse(g_strstrip(*entry), &place);
        if (!names && **entry)
            draft_refuse(
                draft, CONNECTOR, key,
                draft_printf(draft, "\"%.80s\" is not column:header|envelope|partition", *entry));
    }
    g_autofree char *tidy = g_strjoinv(", ", entries);
    draft_set(draft, "debezium.placements", *tidy ? tidy : NULL);

    const char *missing = draft_take_choice(
        draft, CONNECTOR, under(draft, prefix, "table.field.additional.missing"), "error|ignore");
    const char *older = draft_take_choice(
        draft, CONNECTOR, under(draft, prefix, "table.fields.additional.error.on.missing"),
        "true=error|false=ignore");
    draft_set(draft, "debezium.on_missing_placement", missing ? missing : older);
}

/* Returns the topic prefix. */
static const char *import_context(struct draft *draft)
{
    const char *name = draft_take(draft, CONNECTOR, "topic.prefix");
    const char *older = draft_take(draft, CONNECTOR, "database.server.name");
    const char *extended =
        draft_take_choice(draft, CONNECTOR, "extended.headers.enabled", BOOLEAN_CHOICES);
    draft_set(draft, "debezium.topic_prefix", name ? name : older);
    /* Only Debezium 1 does without topic.prefix, and it has no such headers. */
    draft_set(draft, "debezium.extended_headers", !extended && !name && older ? "false" : extended);
    return name ? name : older;
}

void import_router(struct draft *draft, const char *table)
{
    draft_set(draft, "relay.format", "debezium");
    const char *name = import_context(draft);
    carry(draft, "", connector_settings);
    const char *prefix = find_router(draft);
    if (!prefix)
        return;
    check_predicate(draft, prefix,
                    table ? draft_printf(draft, "%s.%s", name ? name : "", table) : NULL);
    const char *key = draft_take(draft, CONNECTOR, under(draft, prefix, "table.field.event.key"));
    /* Debezium 1 falls back on another setting, which later versions do not read. */
    if (!key && !draft_peek(draft, CONNECTOR, "topic.prefix"))
        key = draft_take(draft, CONNECTOR, under(draft, prefix, "table.field.event.payload.id"));
    draft_set(draft, "outbox.key_column", key ? key : "aggregateid");
    carry(draft, prefix, router_settings);
    /* Debezium never marks a row, and on the way back it would warn of each mark. */
    draft_set(draft, "outbox.status_column", "");
    draft_set(draft, "relay.after_publish", "keep");
    import_route(draft, prefix);
    import_placements(draft, prefix);

    /* Connect does not read the settings of a transform that is not listed. */
    g_autoptr(GList) keys = draft_leftovers(draft, CONNECTOR);
    for (const GList *left = keys; left; left = left->next) {
        if (g_str_has_prefix(left->data, "transforms.") && !g_str_has_prefix(left->data, prefix))
            draft_ignore(draft, CONNECTOR, left->data, "that transform is not in `transforms`");
    }
}
