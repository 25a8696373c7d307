#include "format/debezium/route.h"
#include "import/steps.h"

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

static bool route_compiles(const char *regex, const char *replacement, struct error *err)
{
    struct debezium_config trial = {.route_regex = (char *)regex,
                                    .route_replacement = (char *)replacement};
    GUARD(route_free) struct route *route = route_new(&trial, err);
    return route != NULL;
}

void import_check_route(struct draft *draft, const char *regex_key, const char *regex,
                        const char *replacement_key, const char *replacement)
{
    /* What a reference stands for is checked when the relay starts. */
    if (g_regex_match_simple("\\$\\{(env|file):", under(draft, regex, replacement), 0, 0))
        return;
    struct error err;
    if (!route_compiles(regex, "topic", &err))
        draft_refuse(draft, CONNECTOR, regex_key, err.text);
    else if (!route_compiles(regex, replacement, &err))
        draft_refuse(draft, CONNECTOR, replacement_key, err.text);
}

static void import_route(struct draft *draft, const char *prefix)
{
    const char *regex_key = under(draft, prefix, "route.topic.regex");
    const char *replacement_key = under(draft, prefix, "route.topic.replacement");
    const char *regex = draft_take(draft, CONNECTOR, regex_key);
    const char *replacement = draft_take(draft, CONNECTOR, replacement_key);
    draft_set(draft, "debezium.route_regex", regex);
    draft_set(draft, "debezium.route_replacement", replacement);
    import_check_route(draft, regex_key, regex ? regex : ROUTE_REGEX, replacement_key,
                       replacement ? replacement : ROUTE_REPLACEMENT);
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

const char *import_context(struct draft *draft)
{
    draft_set(draft, "relay.format", "debezium");
    const char *name = draft_take(draft, CONNECTOR, "topic.prefix");
    const char *older = draft_take(draft, CONNECTOR, "database.server.name");
    const char *extended =
        draft_take_choice(draft, CONNECTOR, "extended.headers.enabled", BOOLEAN_CHOICES);
    draft_set(draft, "debezium.topic_prefix", name ? name : older);
    /* Only Debezium 1 does without topic.prefix, and it has no such headers. */
    draft_set(draft, "debezium.extended_headers", !extended && !name && older ? "false" : extended);
    carry(draft, "", connector_settings);
    return name ? name : older;
}

void import_router(struct draft *draft, const char *prefix)
{
    const char *key = draft_take(draft, CONNECTOR, under(draft, prefix, "table.field.event.key"));
    /* Debezium 1 falls back on another setting, which later versions do not read. */
    if (!key && !draft_peek(draft, CONNECTOR, "topic.prefix"))
        key = draft_take(draft, CONNECTOR, under(draft, prefix, "table.field.event.payload.id"));
    draft_set(draft, "outbox.key_column", key ? key : "aggregateid");
    carry(draft, prefix, router_settings);
    /* Debezium never marks a row. If it were started again, it would log a warning for each row
     * that walpost had marked. */
    draft_set(draft, "outbox.status_column", "");
    draft_set(draft, "relay.after_publish", "keep");
    import_route(draft, prefix);
    import_placements(draft, prefix);
}
