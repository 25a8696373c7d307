#include "import/steps.h"

static const struct known_class {
    const char *pattern; /* the class, or one of the short names that Connect takes */
    const char *converter;
} known_classes[] = {
    {"(org.apache.kafka.connect.json.)?Json(Converter)?", "json"},
    {"(org.apache.kafka.connect.storage.)?String(Converter)?", "string"},
    {"(org.apache.kafka.connect.storage.)?SimpleHeader(Converter)?", "simple"},
    {"(org.apache.kafka.connect.converters.|io.debezium.converters.)?ByteArray(Converter)?",
     "binary"},
    {"(io.debezium.converters.)?(BinaryData|ByteBuffer)(Converter)?", "binary"},
};

static const char *take_option(struct draft *draft, enum setting_owner owner, const char *key,
                               const char *option, const char *map)
{
    return draft_take_choice(draft, owner, draft_printf(draft, "%s.%s", key, option), map);
}

static void ignore_all_under(struct draft *draft, enum setting_owner owner, const char *key,
                             const char *why)
{
    g_autoptr(GList) keys = draft_leftovers_under(draft, owner, draft_printf(draft, "%s.", key));
    for (const GList *left = keys; left; left = left->next)
        draft_ignore(draft, owner, left->data, why);
}

/* Returns walpost's name for the converter at `key`, one of the NULL-terminated `allowed`, or NULL
 * where it was refused. */
static const char *take_class(struct draft *draft, enum setting_owner owner, const char *key,
                              const char *const *allowed)
{
    const char *class = draft_take_resolved(draft, owner, key);
    for (size_t i = 0; class && i < G_N_ELEMENTS(known_classes); i++) {
        const char *name = known_classes[i].converter;
        const char *whole = draft_printf(draft, "^%s$", known_classes[i].pattern);
        if (g_regex_match_simple(whole, class, 0, 0) && g_strv_contains(allowed, name))
            return name;
    }
    if (class)
        draft_refuse(draft, owner, key, draft_printf(draft, "walpost has no %.200s here", class));
    return NULL;
}

static const char *take_converter(struct draft *draft, enum setting_owner owner, const char *key,
                                  const char *const *allowed)
{
    const char *name = take_class(draft, owner, key, allowed);
    const char *delegate_key = draft_printf(draft, "%s.delegate.converter.type", key);
    if (g_strcmp0(name, "json") == 0) {
        (void)take_option(draft, owner, key, "decimal.format", "BASE64");
        const char *schemas = take_option(draft, owner, key, "schemas.enable", BOOLEAN_CHOICES);
        name = g_strcmp0(schemas, "false") == 0 ? "json" : "json_schema";
    } else if (g_strcmp0(name, "string") == 0) {
        (void)take_option(draft, owner, key, "encoding", "UTF-8|UTF8");
        (void)take_option(draft, owner, key, "converter.encoding", "UTF-8|UTF8");
        (void)take_option(draft, owner, key, "serializer.encoding", "UTF-8|UTF8");
    } else if (g_strcmp0(name, "binary") == 0 && draft_peek(draft, owner, delegate_key)) {
        const char *delegate =
            take_converter(draft, owner, delegate_key, (const char *[]){"json", "string", NULL});
        name = delegate ? draft_printf(draft, "binary+%s", delegate) : NULL;
    }
    ignore_all_under(draft, owner, key, "no effect on these records");
    return name;
}

/* Connect takes a converter's options from the file that names its class, and from no other.
 * Returns NULL where no converter is named, or it was refused. */
static const char *import_converter(struct draft *draft, const char *part,
                                    const char *const *allowed)
{
    const char *key = draft_printf(draft, "%s.converter", part);
    const char *option = draft_printf(draft, "debezium.%s_converter", part);
    enum setting_owner owner = draft_peek(draft, CONNECTOR, key) ? CONNECTOR : WORKER;
    if (owner == WORKER)
        ignore_all_under(draft, CONNECTOR, key,
                         "Connect reads it only where the connector names the converter too");
    const char *class = draft_take_resolved(draft, owner, key);
    if (class && strcmp(part, "header") != 0 && import_is_registry_converter(class)) {
        const char *name = import_registry_converter(draft, owner, part, class);
        ignore_all_under(draft, owner, key, "walpost takes the schema from the registry");
        draft_set(draft, option, name);
        return name;
    }
    if (class) {
        const char *name = take_converter(draft, owner, key, allowed);
        draft_set(draft, option, name);
        return name;
    }
    if (!draft_peek(draft, owner, key) && strcmp(part, "header") != 0) {
        draft_set(draft, option, "json_schema");
        draft_note(draft, draft_printf(draft,
                                       "No %s was given, so JSON with schemas is assumed. Import "
                                       "with the worker's file to be sure.",
                                       key));
    }
    return NULL;
}

const char *import_header_converter(struct draft *draft)
{
    const char *name =
        import_converter(draft, "header", (const char *[]){"json", "string", "simple", NULL});
    return name ? name : "simple";
}

void import_converters(struct draft *draft)
{
    const char *const allowed[] = {"json", "string", "binary", NULL};
    import_converter(draft, "key", allowed);
    import_converter(draft, "value", allowed);
    if (draft_get(draft, "registry.key_format") && !draft_get(draft, "registry.value_format"))
        draft_set(draft, "registry.value_format", "none");
}
