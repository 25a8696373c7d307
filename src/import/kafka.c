#include "import/producer.h"
#include "import/steps.h"

/* Java's default type, JKS, reads PKCS #12 files too. */
static const char *store_type(struct draft *draft, const char *store, const char *path)
{
    const char *type =
        producer_take_choice(draft, draft_printf(draft, "ssl.%s.type", store), "PEM|PKCS12|JKS");
    if (type && strcmp(type, "JKS") != 0)
        return type;
    return path && g_regex_match_simple("\\.(p12|pfx)$", path, G_REGEX_CASELESS, 0) ? "PKCS12"
                                                                                    : "JKS";
}

/* Java reads PEM text whose lines were joined, and OpenSSL does not. */
static void import_pem(struct draft *draft, const char *name, const char *option)
{
    struct property property = producer_find(draft, name);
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
    struct property location = producer_find(draft, "ssl.truststore.location");
    const char *path = draft_take(draft, location.owner, location.key);
    if (strcmp(store_type(draft, "truststore", path), "PEM") == 0)
        draft_set(draft, "kafka.ssl.ca.location", path);
    else if (path && *path)
        draft_refuse(draft, location.owner, location.key,
                     "librdkafka reads certificates only as PEM; run `keytool -list -rfc -keystore "
                     "STORE > ca.pem`, then name that file here, with ssl.truststore.type=PEM");
    (void)producer_take(draft, "ssl.truststore.password");
    import_pem(draft, "ssl.truststore.certificates", "kafka.ssl.ca.pem");
}

static void import_keystore(struct draft *draft)
{
    struct property location = producer_find(draft, "ssl.keystore.location");
    const char *path = draft_take(draft, location.owner, location.key);
    const char *type = store_type(draft, "keystore", path);
    const char *store_password = producer_take(draft, "ssl.keystore.password");
    const char *key_password = producer_take(draft, "ssl.key.password");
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

/* The worker decides for all of its connectors. One that requires it does not start otherwise. */
static void import_delivery(struct draft *draft)
{
    const char *worker = draft_take_choice(draft, WORKER, "exactly.once.source.support",
                                           "enabled|preparing|disabled");
    const char *connector =
        draft_take_choice(draft, CONNECTOR, "exactly.once.support", "required|requested");
    if (g_strcmp0(worker, "enabled") != 0 && g_strcmp0(connector, "required") != 0)
        return;
    draft_set(draft, "relay.delivery", "exactly_once");
    draft_note(draft, "Delivery is exactly once from the cut-over on. The events since Debezium "
                      "last confirmed its slot may be repeated once.");
}

void import_kafka(struct draft *draft)
{
    import_delivery(draft);
    const char *brokers = producer_take(draft, "bootstrap.servers");
    draft_set(draft, "kafka.bootstrap.servers", brokers ? brokers : "localhost:9092");
    if (!brokers)
        draft_note(draft, "No bootstrap.servers was given. Set it under [kafka], or import with "
                          "the worker's file.");
    draft_set(draft, "kafka.compression.type",
              producer_take_choice(draft, "compression.type", "none|gzip|snappy|lz4|zstd"));
    (void)producer_take_choice(draft, "partitioner.ignore.keys", "false");

    const char *protocol =
        producer_take_choice(draft, "security.protocol", "PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL");
    draft_set(draft, "kafka.security.protocol", protocol);
    if (protocol && g_str_has_prefix(protocol, "SASL"))
        import_sasl(draft);
    if (protocol && g_str_has_suffix(protocol, "SSL")) {
        import_truststore(draft);
        import_keystore(draft);
        draft_set(
            draft, "kafka.ssl.endpoint.identification.algorithm",
            producer_take_choice(draft, "ssl.endpoint.identification.algorithm", "https|=none"));
    }
}
