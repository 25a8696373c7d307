#include "import/strimzi.h"

#include "base/text.h"

#include <yaml.h>

#define OAUTH "sasl.oauthbearer."

enum {
    MAX_DEPTH = 50,
    MAX_EVENTS = 20000,
};

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_document_t, yaml_document_delete)

struct reader {
    yaml_document_t *document;
    struct connect_file *file;
    int connectors, workers;
    size_t copied_bytes;
};

static void open_parser(yaml_parser_t *parser, const char *text)
{
    if (!yaml_parser_initialize(parser))
        g_error("out of memory");
    yaml_parser_set_input_string(parser, (const guchar *)text, strlen(text));
}

static bool fail_syntax(const yaml_parser_t *parser, struct error *err)
{
    error_set(err, ERROR_CONFIG, "not valid YAML in line %zu: %s", parser->problem_mark.line + 1,
              parser->problem);
    return FAIL_HINT(err, "a Helm chart must be rendered first, with `helm template`");
}

/* The time that libyaml takes grows with the square of the nesting and of the number of anchors,
 * so both are bounded before a document is loaded. */
static bool check_limits(const char *text, struct error *err)
{
    g_auto(yaml_parser_t) parser;
    open_parser(&parser, text);
    int depth = 0;
    for (int count = 0; count < MAX_EVENTS; count++) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event))
            return fail_syntax(&parser, err);
        yaml_event_type_t type = event.type;
        yaml_event_delete(&event);
        if (type == YAML_STREAM_END_EVENT)
            return true;
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
        if (depth > MAX_DEPTH)
            return FAIL(err, ERROR_CONFIG, "the YAML is nested deeper than %d levels", MAX_DEPTH);
    }
    return FAIL(err, ERROR_CONFIG, "the YAML has more than %d keys and values", MAX_EVENTS);
}

/* Returns NULL for a missing node, a null, a list and a mapping. */
static const char *text_of(const yaml_node_t *node)
{
    if (!node || node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    if (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && g_strv_contains(nulls, text))
        return NULL;
    return text;
}

static const yaml_node_t *member(const struct reader *reader, const yaml_node_t *mapping,
                                 const char *name)
{
    if (!mapping || mapping->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        if (g_strcmp0(text_of(yaml_document_get_node(reader->document, pair->key)), name) == 0)
            return yaml_document_get_node(reader->document, pair->value);
    }
    return NULL;
}

static const char *member_text(const struct reader *reader, const yaml_node_t *mapping,
                               const char *name)
{
    return text_of(member(reader, mapping, name));
}

/* Returns NULL past the end of the list. */
static const yaml_node_t *item(const struct reader *reader, const yaml_node_t *list, int index)
{
    if (!list || list->type != YAML_SEQUENCE_NODE ||
        index >= list->data.sequence.items.top - list->data.sequence.items.start)
        return NULL;
    return yaml_document_get_node(reader->document, list->data.sequence.items.start[index]);
}

static bool read_config(struct reader *reader, const yaml_node_t *spec, GHashTable *settings,
                        struct error *err)
{
    const yaml_node_t *config = member(reader, spec, "config");
    if (!config)
        return true;
    if (config->type != YAML_MAPPING_NODE)
        return FAIL(err, ERROR_CONFIG, "spec.config in line %zu holds no indented settings",
                    config->start_mark.line + 1);
    for (const yaml_node_pair_t *pair = config->data.mapping.pairs.start;
         pair < config->data.mapping.pairs.top; pair++) {
        const char *key = text_of(yaml_document_get_node(reader->document, pair->key));
        const yaml_node_t *value = yaml_document_get_node(reader->document, pair->value);
        if (!key || value->type != YAML_SCALAR_NODE)
            return FAIL(err, ERROR_CONFIG, "\"%s\" in line %zu is not a string, number or boolean",
                        key ? key : "", value->start_mark.line + 1);
        /* Aliases can repeat one long value many times. */
        reader->copied_bytes += strlen(key) + value->data.scalar.length;
        if (reader->copied_bytes > TEXT_FILE_MAX_BYTES)
            return FAIL(err, ERROR_CONFIG, "its aliases expand to more than 1 MiB");
        /* A block scalar ends in a line break, which Connect trims. */
        g_autofree char *text = g_strdup(text_of(value));
        if (text && g_str_has_suffix(text, "\n"))
            g_strchomp(text);
        settings_put(settings, key, text);
    }
    return true;
}

/* A field of a Kubernetes secret, as a reference that the import turns into a variable. */
static char *secret_reference(const struct reader *reader, const yaml_node_t *secret,
                              const char *field)
{
    const char *name = member_text(reader, secret, "secretName");
    const char *key = member_text(reader, secret, field);
    return name ? g_strdup_printf("${secrets:%s:%s}", name, key ? key : field) : NULL;
}

static void put_secret(struct reader *reader, const char *key, const yaml_node_t *secret,
                       const char *field)
{
    g_autofree char *reference = secret_reference(reader, secret, field);
    settings_put(reader->file->worker, key, reference);
}

static void read_security(struct reader *reader, const yaml_node_t *spec)
{
    GHashTable *worker = reader->file->worker;
    const yaml_node_t *tls = member(reader, spec, "tls");
    const yaml_node_t *login = member(reader, spec, "authentication");
    const char *type = member_text(reader, login, "type");
    put_secret(reader, "ssl.truststore.certificates",
               item(reader, member(reader, tls, "trustedCertificates"), 0), "certificate");
    if (!type || strcmp(type, "tls") == 0) {
        const yaml_node_t *secret = member(reader, login, "certificateAndKey");
        settings_put(worker, "security.protocol", tls ? "SSL" : NULL);
        put_secret(reader, "ssl.keystore.certificate.chain", secret, "certificate");
        put_secret(reader, "ssl.keystore.key", secret, "key");
        return;
    }
    settings_put(worker, "security.protocol", tls ? "SASL_SSL" : "SASL_PLAINTEXT");
    if (strcmp(type, "oauth") == 0) {
        settings_put(worker, "sasl.mechanism", "OAUTHBEARER");
        settings_put(worker, OAUTH "token.endpoint.url",
                     member_text(reader, login, "tokenEndpointUri"));
        settings_put(worker, OAUTH "client.credentials.client.id",
                     member_text(reader, login, "clientId"));
        put_secret(reader, OAUTH "client.credentials.client.secret",
                   member(reader, login, "clientSecret"), "key");
        settings_put(worker, OAUTH "scope", member_text(reader, login, "scope"));
        return;
    }
    settings_put(worker, "sasl.mechanism", type);
    const char *user = member_text(reader, login, "username");
    g_autofree char *password =
        secret_reference(reader, member(reader, login, "passwordSecret"), "password");
    if (user && password) {
        g_autofree char *entry =
            g_strdup_printf("username=\"%s\" password=\"%s\";", user, password);
        settings_put(worker, "sasl.jaas.config", entry);
    }
}

static bool read_worker(struct reader *reader, const yaml_node_t *spec, struct error *err)
{
    GHashTable *worker = reader->file->worker;
    if (reader->workers++)
        return FAIL(err, ERROR_CONFIG, "it holds several KafkaConnect resources");
    settings_put(worker, "key.converter", "JsonConverter");
    settings_put(worker, "value.converter", "JsonConverter");
    settings_put(worker, "bootstrap.servers", member_text(reader, spec, "bootstrapServers"));
    read_security(reader, spec);
    return read_config(reader, spec, worker, err);
}

static bool read_resource(struct reader *reader, const yaml_node_t *resource, struct error *err)
{
    const char *kind = member_text(reader, resource, "kind");
    const yaml_node_t *spec = member(reader, resource, "spec");
    if (g_strcmp0(kind, "KafkaConnect") == 0)
        return read_worker(reader, spec, err);
    if (g_strcmp0(kind, "KafkaConnector") != 0)
        return true;
    if (reader->connectors++) {
        error_set(err, ERROR_CONFIG, "it holds several KafkaConnector resources");
        return FAIL_HINT(err, "put each in a file of its own, and import them one by one");
    }
    settings_put(reader->file->settings, "connector.class", member_text(reader, spec, "class"));
    return read_config(reader, spec, reader->file->settings, err);
}

/* `kubectl get` wraps its resources in a List. */
static bool read_document(struct reader *reader, const yaml_node_t *root, struct error *err)
{
    const yaml_node_t *items = member(reader, root, "items");
    for (int i = 0; item(reader, items, i); i++) {
        if (!read_resource(reader, item(reader, items, i), err))
            return false;
    }
    return read_resource(reader, root, err);
}

bool strimzi_read(const char *text, struct connect_file *file, struct error *err)
{
    if (!check_limits(text, err))
        return false;
    struct reader reader = {.file = file};
    g_auto(yaml_parser_t) parser;
    open_parser(&parser, text);
    while (true) {
        g_auto(yaml_document_t) document = {0};
        if (!yaml_parser_load(&parser, &document))
            return fail_syntax(&parser, err);
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        if (!root)
            break;
        reader.document = &document;
        if (!read_document(&reader, root, err))
            return false;
    }
    if (!reader.connectors && !reader.workers)
        return FAIL(err, ERROR_CONFIG,
                    "it holds no resource of kind KafkaConnector or KafkaConnect");
    return true;
}
