#include "config/java.h"
#include "import/steps.h"

struct property {
    enum setting_owner owner;
    const char *key;
};

/* A producer's property can be set in three places. Returns the one that wins, and lists the others
 * as ignored. */
static struct property find(struct draft *draft, const char *name)
{
    const struct property places[] = {
        {CONNECTOR, draft_printf(draft, "producer.override.%s", name)},
        {WORKER, draft_printf(draft, "producer.%s", name)},
        {WORKER, name},
    };
    const struct property *found = NULL;
    for (const struct property *at = places; at < places + G_N_ELEMENTS(places); at++) {
        const char *value = draft_peek(draft, at->owner, at->key);
        if (value && found)
            draft_ignore(draft, at->owner, at->key, draft_printf(draft, "%s wins", found->key));
        else if (value)
            found = at;
    }
    return found ? *found : places[0];
}

static const char *take(struct draft *draft, const char *name)
{
    struct property property = find(draft, name);
    return draft_take(draft, property.owner, property.key);
}

static const char *take_choice(struct draft *draft, const char *name, const char *map)
{
    struct property property = find(draft, name);
    return draft_take_choice(draft, property.owner, property.key, map);
}

static const char *login_option(struct draft *draft, const char *entry, const char *name)
{
    if (g_regex_match_simple("^\\$\\{[^}]*\\}$", entry, 0, 0))
        return draft_printf(draft, "${jaas:%s:%s", name, entry + strlen("${"));
    g_autofree char *value = java_jaas_option(entry, name);
    return value ? draft_printf(draft, "%s", value) : NULL;
}

static void import_sasl(struct draft *draft)
{
    struct property mechanism = find(draft, "sasl.mechanism");
    if (!draft_peek(draft, mechanism.owner, mechanism.key))
        draft_refuse(draft, WORKER, "producer.sasl.mechanism",
                     "it is unset, which means Kerberos; import with PLAINTEXT and write the "
                     "sasl.kerberos properties of [kafka] yourself");
    const char *name = draft_take_choice(draft, mechanism.owner, mechanism.key,
                                         "PLAIN|SCRAM-SHA-256|SCRAM-SHA-512");
    draft_set(draft, "kafka.sasl.mechanism", name);

    struct property login = find(draft, "sasl.jaas.config");
    const char *entry = draft_take(draft, login.owner, login.key);
    if (!name)
        return;
    if (!draft_peek(draft, login.owner, login.key))
        draft_refuse(draft, WORKER, "producer.sasl.jaas.config",
                     "it is missing; copy the entry from the JVM's JAAS file to it");
    if (!entry)
        return;
    const char *user = login_option(draft, entry, "username");
    const char *password = login_option(draft, entry, "password");
    g_autofree char *token = java_jaas_option(entry, "tokenauth");
    if (!user || !password || token)
        draft_refuse(draft, login.owner, login.key,
                     "walpost takes a username and a password, and no delegation token");
    draft_set(draft, "kafka.sasl.username", user);
    draft_set(draft, "kafka.sasl.password", password);
}

/* Java's default type, JKS, reads PKCS #12 files too. */
static const char *store_type(struct draft *draft, const char *store, const char *path)
{
    const char *type =
        take_choice(draft, draft_printf(draft, "ssl.%s.type", store), "PEM|PKCS12|JKS");
    if (type && strcmp(type, "JKS") != 0)
        return type;
    return path && g_regex_match_simple("\\.(p12|pfx)$", path, G_REGEX_CASELESS, 0) ? "PKCS12"
                                                                                    : "JKS";
}

/* Java reads PEM text whose lines were joined, and OpenSSL does not. */
static void import_pem(struct draft *draft, const char *name, const char *option)
{
    struct property property = find(draft, name);
    const char *text = draft_take(draft, property.owner, property.key);
    if (text && strstr(text, "-----BEGIN"))
        draft_refuse(draft, property.owner, property.key,
                     "an INI file cannot hold PEM text; save it in a file, and name that in the "
                     "store's location, with the type PEM");
    else
        draft_set(draft, option, text);
}

static void import_truststore(struct draft *draft)
{
    struct property location = find(draft, "ssl.truststore.location");
    const char *path = draft_take(draft, location.owner, location.key);
    if (strcmp(store_type(draft, "truststore", path), "PEM") == 0)
        draft_set(draft, "kafka.ssl.ca.location", path);
    else if (path && *path)
        draft_refuse(draft, location.owner, location.key,
                     "librdkafka reads certificates only as PEM; run `keytool -list -rfc -keystore "
                     "STORE > ca.pem`, then name that file here, with ssl.truststore.type=PEM");
    (void)take(draft, "ssl.truststore.password");
    import_pem(draft, "ssl.truststore.certificates", "kafka.ssl.ca.pem");
}

static void import_keystore(struct draft *draft)
{
    struct property location = find(draft, "ssl.keystore.location");
    const char *path = draft_take(draft, location.owner, location.key);
    const char *type = store_type(draft, "keystore", path);
    const char *store_password = take(draft, "ssl.keystore.password");
    const char *key_password = take(draft, "ssl.key.password");
    if (strcmp(type, "PEM") == 0) {
        draft_set(draft, "kafka.ssl.certificate.location", path);
        draft_set(draft, "kafka.ssl.key.location", path);
        draft_set(draft, "kafka.ssl.key.password", key_password);
    } else if (strcmp(type, "PKCS12") == 0) {
        draft_set(draft, "kafka.ssl.keystore.location", path);
        draft_set(draft, "kafka.ssl.keystore.password", store_password);
    } else if (path && *path) {
        draft_refuse(
            draft, location.owner, location.key,
            "librdkafka does not read JKS; run `keytool -importkeystore -srckeystore STORE "
            "-destkeystore client.p12 -deststoretype PKCS12`, then name that file here");
    }
    import_pem(draft, "ssl.keystore.certificate.chain", "kafka.ssl.certificate.pem");
    import_pem(draft, "ssl.keystore.key", "kafka.ssl.key.pem");
}

void import_kafka(struct draft *draft)
{
    const char *brokers = take(draft, "bootstrap.servers");
    draft_set(draft, "kafka.bootstrap.servers", brokers ? brokers : "localhost:9092");
    if (!brokers)
        draft_note(draft, "No bootstrap.servers was given. Set it under [kafka], or import with "
                          "the worker's file.");
    draft_set(draft, "kafka.compression.type",
              take_choice(draft, "compression.type", "none|gzip|snappy|lz4|zstd"));
    (void)take_choice(draft, "partitioner.ignore.keys", "false");

    const char *protocol =
        take_choice(draft, "security.protocol", "PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL");
    draft_set(draft, "kafka.security.protocol", protocol);
    if (protocol && g_str_has_prefix(protocol, "SASL"))
        import_sasl(draft);
    if (protocol && g_str_has_suffix(protocol, "SSL")) {
        import_truststore(draft);
        import_keystore(draft);
        draft_set(draft, "kafka.ssl.endpoint.identification.algorithm",
                  take_choice(draft, "ssl.endpoint.identification.algorithm", "https|=none"));
    }
}
