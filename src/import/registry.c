#include "import/steps.h"

#define INSTEAD "; import with StringConverter and add a [registry] section, which encodes "

/* Confluent's converters frame a value as [registry] does. */
static const struct registry_converter {
    const char *pattern;
    const char *format; /* in [registry], or NULL where walpost's bytes would differ */
    const char *why;
} converters[] = {
    {"^(io.confluent.connect.avro.)?Avro(Converter)?$", "avro"},
    {"^(io.confluent.connect.json.)?JsonSchema(Converter)?$", "json_schema"},
    {"Protobuf", NULL,
     "it wraps the value in a message of its own making" INSTEAD
     "a bytea that the application has written as Protobuf"},
    {"[Aa]picurio|[Gg]lue|amazonaws", NULL,
     "its framing is not Confluent's by default" INSTEAD "JSON with Confluent's framing"},
};

static const struct registry_converter *find_converter(const char *class)
{
    for (size_t i = 0; i < G_N_ELEMENTS(converters); i++) {
        if (g_regex_match_simple(converters[i].pattern, class, 0, 0))
            return &converters[i];
    }
    return NULL;
}

bool import_is_registry_converter(const char *class)
{
    return find_converter(class) != NULL;
}

/* Where a converter and its options stand. */
struct place {
    enum setting_owner owner;
    const char *key;
};

static const char *option_key(struct draft *draft, struct place place, const char *name)
{
    return draft_printf(draft, "%s.%s", place.key, name);
}

static const char *take(struct draft *draft, struct place place, const char *name)
{
    return draft_take(draft, place.owner, option_key(draft, place, name));
}

/* The key's and the value's converter each name the registry, and walpost has one section. */
static void set_shared(struct draft *draft, struct place place, const char *option,
                       const char *value)
{
    const char *earlier = draft_get(draft, option);
    if (!earlier)
        draft_set(draft, option, value);
    else if (value && strcmp(earlier, value) != 0)
        draft_refuse(draft, place.owner, place.key,
                     draft_printf(draft, "the key and the value need the same %s", option));
}

static void import_login(struct draft *draft, struct place place)
{
    const char *name = "basic.auth.user.info";
    if (!draft_peek(draft, place.owner, option_key(draft, place, name)))
        name = "schema.registry.basic.auth.user.info";
    const char *user_info = take(draft, place, name);
    g_autoptr(GRegex) pair = g_regex_new("^((?:\\$\\{[^}]*\\}|[^:])*+):(.*)$", 0, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(pair, user_info ? user_info : "", 0);
    if (g_strv_length(parts) >= 3) {
        set_shared(draft, place, "registry.username", parts[1]);
        set_shared(draft, place, "registry.password", parts[2]);
    } else if (user_info && *user_info) {
        set_shared(draft, place, "registry.username", "${env:REGISTRY_USERNAME}");
        set_shared(draft, place, "registry.password", "${env:REGISTRY_PASSWORD}");
        draft_note(draft, "Set the environment variables REGISTRY_USERNAME and REGISTRY_PASSWORD "
                          "to the two halves of basic.auth.user.info.");
    }
    set_shared(draft, place, "registry.token", take(draft, place, "bearer.auth.token"));
    g_autoptr(GList) keys = draft_leftovers_under(draft, place.owner, option_key(draft, place, ""));
    for (const GList *key = keys; key; key = key->next) {
        if (g_regex_match_simple("ssl\\..*\\.location$|bearer\\.auth\\.issuer", key->data, 0, 0))
            draft_warn(draft, place.owner, key->data,
                       "it is not carried over; [registry] takes ca_file, a password or a token");
    }
}

static void import_connection(struct draft *draft, struct place place)
{
    const char *urls = take(draft, place, "schema.registry.url");
    if (!urls || !*urls) {
        draft_refuse(draft, place.owner, option_key(draft, place, "schema.registry.url"),
                     "it is missing");
        return;
    }
    if (strchr(urls, ','))
        draft_note(draft, "registry.url takes one address, so it has only the first of the list.");
    set_shared(draft, place, "registry.url",
               draft_printf(draft, "%.*s", (int)strcspn(urls, ", "), urls));
    import_login(draft, place);
}

/* Connect derives the schema of an envelope or an expanded payload from each record. */
static void check_value(struct draft *draft, struct place place, bool uses_latest)
{
    const char *placements = draft_get(draft, "debezium.placements");
    if (placements && g_regex_match_simple(":\\s*envelope", placements, G_REGEX_CASELESS, 0))
        draft_refuse(draft, place.owner, place.key,
                     "Connect derives the envelope's schema from the columns" INSTEAD
                     "the payload alone; place those columns in headers");
    else if (!uses_latest && g_strcmp0(draft_get(draft, "debezium.expand_json"), "true") == 0)
        draft_refuse(draft, place.owner, place.key,
                     "Connect derives a schema from each payload, and walpost encodes by the "
                     "subject's latest; register one that fits all, and import with "
                     "value.converter.use.latest.version=true");
    if (g_strcmp0(draft_get(draft, "debezium.tombstone_on_empty"), "true") != 0)
        draft_note(draft,
                   "With a registry, a NULL payload is sent as an encoded null. If the outbox can "
                   "hold one, and it must be a tombstone, set debezium.tombstone_on_empty.");
}

const char *import_registry_converter(struct draft *draft, enum setting_owner owner,
                                      const char *part, const char *class)
{
    struct place place = {owner, draft_printf(draft, "%s.converter", part)};
    const struct registry_converter *converter = find_converter(class);
    if (!converter->format) {
        draft_refuse(draft, owner, place.key, converter->why);
        return NULL;
    }
    import_connection(draft, place);
    const char *strategy_key =
        option_key(draft, place, draft_printf(draft, "%s.subject.name.strategy", part));
    const char *strategy = draft_take_resolved(draft, owner, strategy_key);
    if (strategy && !g_str_has_suffix(strategy, ".TopicNameStrategy"))
        draft_refuse(draft, owner, strategy_key,
                     "walpost names a subject by a template; remove this setting, and set "
                     "registry.subject or key_subject in the result");
    const char *id_key = option_key(draft, place, "use.schema.id");
    if (draft_peek(draft, owner, id_key))
        draft_refuse(draft, owner, id_key,
                     "walpost pins a version; remove this setting, and set registry.version or "
                     "key_version in the result");
    const char *latest = draft_take_choice(
        draft, owner, option_key(draft, place, "use.latest.version"), BOOLEAN_CHOICES);
    draft_set(draft, draft_printf(draft, "registry.%s_format", part), converter->format);
    draft_note(draft, "walpost encodes by each subject's latest schema, and registers none. "
                      "Register the subjects of a new topic before its first event.");
    if (strcmp(part, "key") == 0)
        return "string";
    check_value(draft, place, g_strcmp0(latest, "true") == 0);
    /* The encoder reads JSON, in which a payload that is not expanded is one string. */
    return "json";
}
