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

static const char *take_option(struct draft *draft, enum side side, const char *key,
                               const char *option, const char *map)
{
    return draft_take_choice(draft, side, draft_printf(draft, "%s.%s", key, option), map);
}

static void take_all_under(struct draft *draft, enum side side, const char *key, const char *why)
{
    const char *prefix = draft_printf(draft, "%s.", key);
    g_autoptr(GList) keys = draft_leftovers(draft, side);
    for (const GList *left = keys; left; left = left->next) {
        if (g_str_has_prefix(left->data, prefix))
            draft_ignore(draft, side, left->data, why);
    }
}

/* Returns walpost's name for the converter at `key`, one of the NULL-terminated `allowed`, or NULL
 * where it was refused. */
static const char *take_class(struct draft *draft, enum side side, const char *key,
                              const char *const *allowed)
{
    const char *class = draft_take_resolved(draft, side, key);
    for (size_t i = 0; class && i < G_N_ELEMENTS(known_classes); i++) {
        const char *name = known_classes[i].converter;
        const char *whole = draft_printf(draft, "^%s$", known_classes[i].pattern);
        if (g_regex_match_simple(whole, class, 0, 0) && g_strv_contains(allowed, name))
            return name;
    }
    if (class)
        draft_refuse(draft, side, key, draft_printf(draft, "walpost has no %.200s here", class));
    return NULL;
}

static const char *take_converter(struct draft *draft, enum side side, const char *key,
                                  const char *const *allowed)
{
    const char *name = take_class(draft, side, key, allowed);
    const char *delegate_key = draft_printf(draft, "%s.delegate.converter.type", key);
    if (g_strcmp0(name, "json") == 0) {
        (void)take_option(draft, side, key, "decimal.format", "BASE64");
        const char *schemas = take_option(draft, side, key, "schemas.enable", BOOLEAN_CHOICES);
        name = g_strcmp0(schemas, "false") == 0 ? "json" : "json_schema";
    } else if (g_strcmp0(name, "string") == 0) {
        (void)take_option(draft, side, key, "encoding", "UTF-8|UTF8");
        (void)take_option(draft, side, key, "converter.encoding", "UTF-8|UTF8");
        (void)take_option(draft, side, key, "serializer.encoding", "UTF-8|UTF8");
    } else if (g_strcmp0(name, "binary") == 0 && draft_peek(draft, side, delegate_key)) {
        const char *delegate =
            take_converter(draft, side, delegate_key, (const char *[]){"json", "string", NULL});
        name = delegate ? draft_printf(draft, "binary+%s", delegate) : NULL;
    }
    take_all_under(draft, side, key, "no effect on these records");
    return name;
}

/* Connect takes a converter's options from the file that names its class, and from no other. */
static void import_converter(struct draft *draft, const char *part, const char *const *allowed)
{
    const char *key = draft_printf(draft, "%s.converter", part);
    const char *option = draft_printf(draft, "debezium.%s_converter", part);
    enum side side = draft_peek(draft, CONNECTOR, key) ? CONNECTOR : WORKER;
    if (side == WORKER)
        take_all_under(draft, CONNECTOR, key,
                       "Connect reads it only where the connector names the converter too");
    if (draft_peek(draft, side, key)) {
        draft_set(draft, option, take_converter(draft, side, key, allowed));
    } else if (strcmp(part, "header") != 0) {
        draft_set(draft, option, "json_schema");
        draft_note(draft, draft_printf(draft,
                                       "No %s was given, so JSON with schemas is assumed. Import "
                                       "with the worker's file to be sure.",
                                       key));
    }
}

void import_converters(struct draft *draft)
{
    const char *const for_data[] = {"json", "string", "binary", NULL};
    import_converter(draft, "key", for_data);
    import_converter(draft, "value", for_data);
    import_converter(draft, "header", (const char *[]){"json", "string", "simple", NULL});
}
