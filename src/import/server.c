#include "import/server.h"

#include "base/text.h"

enum {
    MAX_REFERENCE_DEPTH = 5
};

/* Quarkus runs with the profile "prod", and also takes a name in the spelling of a variable. */
static char *plain_key(const char *key)
{
    if (g_str_has_prefix(key, "DEBEZIUM_"))
        return g_strdelimit(g_ascii_strdown(key, -1), "_", '.');
    return g_strdup(g_str_has_prefix(key, "%prod.") ? key + strlen("%prod.") : key);
}

bool server_recognizes(GHashTable *properties)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(properties);
    for (const GList *key = keys; key; key = key->next) {
        g_autofree char *plain = plain_key(key->data);
        if (g_str_has_prefix(plain, "debezium.source.") || strcmp(plain, "debezium.sink.type") == 0)
            return true;
    }
    return false;
}

struct expansion {
    GHashTable *properties;
    GRegex *expression;
    int64_t bytes_left; /* properties that refer to each other can grow without bound */
};

/* Quarkus reads ${name} as another property or a variable, ${name:text} as the same with a default,
 * and $${name} or \${name} as text. Variables are left for the import, in a shell's spelling. */
static bool expand(struct expansion *expansion, const char *value, int depth, GString *out)
{
    expansion->bytes_left -= (int64_t)strlen(value) + 1;
    if (expansion->bytes_left < 0 || depth > MAX_REFERENCE_DEPTH)
        return false;
    g_auto(GStrv) parts = g_regex_split(expansion->expression, value, 0);
    g_string_append(out, parts[0] ? parts[0] : "");
    for (guint i = 1; parts[0] && parts[i]; i += 4) {
        bool is_escaped = *parts[i];
        const char *name = parts[i + 1];
        const char *fallback = parts[i + 2]; /* with its colon */
        const char *other = g_hash_table_lookup(expansion->properties, name);
        if (is_escaped || (!other && !*fallback))
            g_string_append_printf(out, "${%s%s}", name, fallback);
        else if (!other)
            g_string_append_printf(out, "${%s:-%s}", name, fallback + 1);
        else if (!expand(expansion, other, depth + 1, out))
            return false;
        g_string_append(out, parts[i + 3]);
    }
    return true;
}

/* Returns the properties under their plain keys, with the references among them followed. */
static GHashTable *resolve(GHashTable *written, struct error *err)
{
    g_autoptr(GHashTable) plain = settings_new();
    GHashTableIter each;
    void *key = NULL;
    void *value = NULL;
    for (g_hash_table_iter_init(&each, written); g_hash_table_iter_next(&each, &key, &value);) {
        g_autofree char *name = plain_key(key);
        if (strcmp(name, key) != 0 || !g_hash_table_contains(plain, name))
            settings_put(plain, name, value);
    }
    g_autoptr(GRegex) expression =
        g_regex_new("([$\\\\]?)\\$\\{([\\w.-]++)((?::[^${}]*+)?)\\}", 0, 0, NULL);
    struct expansion expansion = {plain, expression, 2 * (int64_t)TEXT_FILE_MAX_BYTES};
    g_autoptr(GHashTable) resolved = settings_new();
    for (g_hash_table_iter_init(&each, plain); g_hash_table_iter_next(&each, &key, &value);) {
        g_autoptr(GString) text = g_string_new(NULL);
        if (!expand(&expansion, value, 0, text)) {
            error_set(err, ERROR_CONFIG,
                      "the references in \"%s\" go deeper than %d levels, or expand past 2 MiB",
                      (char *)key, MAX_REFERENCE_DEPTH);
            return NULL;
        }
        settings_put(resolved, key, text->str);
    }
    return g_steal_pointer(&resolved);
}

/* Copies the properties under one prefix to `settings`, under another. */
static void copy_prefix(GHashTable *properties, const char *from, const char *to,
                        GHashTable *settings, struct connect_file *file)
{
    GHashTableIter each;
    void *key = NULL;
    void *value = NULL;
    for (g_hash_table_iter_init(&each, properties); g_hash_table_iter_next(&each, &key, &value);) {
        if (!g_str_has_prefix(key, from))
            continue;
        g_autofree char *renamed = g_strconcat(to, (char *)key + strlen(from), NULL);
        settings_put(settings, renamed, value);
        settings_put(file->spellings, renamed, key);
    }
}

static const char *converter_class(const char *format)
{
    static const char *const classes[][2] = {
        {"json", "JsonConverter"},           {"jsonbytearray", "JsonConverter"},
        {"simplestring", "StringConverter"}, {"binary", "ByteArrayConverter"},
        {"avro", "AvroConverter"},           {"protobuf", "ProtobufConverter"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        if (g_ascii_strcasecmp(format, classes[i][0]) == 0)
            return classes[i][1];
    }
    return format;
}

/* `part` is key, value or header. Each is JSON by default, so headers differ from Connect's. */
static void read_format(GHashTable *properties, const char *part, struct connect_file *file)
{
    g_autofree char *format_key = g_strconcat("debezium.format.", part, NULL);
    g_autofree char *format_prefix = g_strconcat(format_key, ".", NULL);
    g_autofree char *key = g_strconcat(part, ".converter", NULL);
    g_autofree char *prefix = g_strconcat(key, ".", NULL);
    g_autofree char *source_prefix = g_strconcat("debezium.source.", prefix, NULL);
    const char *const shared[] = {
        "schemas.enable",   "decimal.format", "replace.null.with.default", "apicurio.registry.url",
        "schema.registry.", "basic.auth.",    "use.latest.version"};
    const char *const shared_prefixes[] = {"debezium.source.converter.", "debezium.format."};
    for (size_t i = 0; i < G_N_ELEMENTS(shared); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(shared_prefixes); j++) {
            g_autofree char *from = g_strconcat(shared_prefixes[j], shared[i], NULL);
            g_autofree char *to = g_strconcat(prefix, shared[i], NULL);
            copy_prefix(properties, from, to, file->settings, file);
        }
    }
    copy_prefix(properties, source_prefix, prefix, file->settings, file);
    copy_prefix(properties, format_prefix, prefix, file->settings, file);

    char *format = g_hash_table_lookup(properties, format_key);
    g_autofree char *registry = g_strconcat(prefix, "apicurio.registry.url", NULL);
    const char *class = converter_class(format ? g_strstrip(format) : "json");
    if (g_hash_table_contains(file->settings, registry))
        class = "io.apicurio.registry.utils.converter";
    settings_put(file->settings, key, class);
    settings_put(file->spellings, key, format_key);
}

static bool check_sink(GHashTable *properties, struct error *err)
{
    char *sink = g_hash_table_lookup(properties, "debezium.sink.type");
    if (!sink)
        return FAIL(err, ERROR_CONFIG, "debezium.sink.type is missing, and it must be kafka");
    if (g_regex_match_simple("^(kafka|\\$\\{[\\w.]+:-kafka\\})$", g_strstrip(sink),
                             G_REGEX_CASELESS, 0))
        return true;
    error_set(err, ERROR_CONFIG,
              "debezium.sink.type: this server's sink is \"%.80s\", not Kafka, and the import "
              "takes only a Kafka sink",
              sink);
    return FAIL_HINT(err, "without a broker, `relay.sink = handlers` delivers events to HTTP, "
                          "SMTP and SQL handlers");
}

bool server_read(GHashTable *properties, struct connect_file *file, struct error *err)
{
    g_autoptr(GHashTable) resolved = resolve(properties, err);
    if (!resolved || !check_sink(resolved, err))
        return false;
    file->is_debezium_server = true;
    copy_prefix(resolved, "debezium.source.", "", file->settings, file);
    copy_prefix(resolved, "debezium.transforms", "transforms", file->settings, file);
    copy_prefix(resolved, "debezium.predicates", "predicates", file->settings, file);
    copy_prefix(resolved, "debezium.sink.kafka.producer.", "producer.", file->worker, file);
    copy_prefix(resolved, "quarkus.", "quarkus.", file->worker, file);
    read_format(resolved, "key", file);
    read_format(resolved, "value", file);
    read_format(resolved, "header", file);
    /* The server never creates topics, whatever its connector says. */
    settings_put(file->worker, "topic.creation.enable", "false");
    return true;
}
