#include "config/kafka.h"

#include "base/text.h"
#include "config/config.h"
#include "config/settings.h"

#define OAUTH "sasl.oauthbearer."

static const struct guarded_property {
    const char *names;   /* a regular expression */
    const char *allowed; /* the same; NULL where nothing is */
    const char *why;
} guarded[] = {
    {"acks|request.required.acks", "all|-1", "a broker's failure would lose acknowledged events"},
    {"enable.idempotence", "true", "retries would reorder and repeat events"},
    {"enable.gapless.guarantee", "true", "later events could overtake a failed one"},
    {"(message|delivery).timeout.ms", "0", "events would be given up in an outage"},
    {"retries|message.send.max.retries", "2147483647", "events would be given up in an outage"},
    {"max.in.flight(.requests.per.connection)?", "[1-5]", "brokers keep order for five at most"},
    {"partitioner", "murmur2(_random)?", "keys would land elsewhere than with Java clients"},
    {"queuing.strategy", "fifo", "events would be reordered"},
    {"delivery.report.only.error", "false", "no event would ever count as published"},
    {"transactional.id", NULL, "relay.delivery = exactly_once chooses its own"},
    {"enable.auto.(commit|offset.store)|auto.commit.enable", "false",
     "offsets would be committed before the records are stored"},
    {"auto.offset.reset", "earliest|smallest|beginning", "the inbox would skip records"},
    {"isolation.level", "read_committed", "the inbox would store aborted records"},
    {"group.id", NULL, "the group is named by inbox.group"},
};

static bool matches(const char *pattern, const char *text)
{
    g_autofree char *whole = g_strdup_printf("^(%s)$", pattern);
    return g_regex_match_simple(whole, text, G_REGEX_CASELESS, 0);
}

static bool check_promises(const char *name, const char *value, struct error *err)
{
    /* librdkafka also takes a topic's property behind this prefix. */
    const char *bare = g_str_has_prefix(name, "topic.") ? name + strlen("topic.") : name;
    for (size_t i = 0; i < G_N_ELEMENTS(guarded); i++) {
        const struct guarded_property *rule = &guarded[i];
        if (!matches(rule->names, bare) || (rule->allowed && matches(rule->allowed, value)))
            continue;
        error_set(err, ERROR_CONFIG, "kafka.%s = %s is refused: %s", name, value, rule->why);
        return FAIL_HINT(err, "remove it");
    }
    return true;
}

/* librdkafka names its properties only in the Markdown table that it prints. */
static void suggest(const char *name, struct error *err)
{
    char *table = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&table, &size);
    rd_kafka_conf_properties_show(memory);
    (void)fclose(memory);
    struct suggestion near = {.word = name};
    suggestion_offer(&near, "token_command");
    suggestion_offer(&near, "aws_region");
    char *rest = table;
    for (char *line; (line = strsep(&rest, "\n"));)
        suggestion_offer(&near, strsep(&line, " "));
    if (near.best)
        error_hint(err, "did you mean kafka.%s?", near.best);
    else
        error_hint(err, "[kafka] takes the properties of librdkafka %s, not Java's",
                   rd_kafka_version_str());
    free(table);
}

/* librdkafka would read 5s as 5 milliseconds. */
static bool check_unit(const char *name, const char *value, struct error *err)
{
    if (matches(".*\\.(ms|k?bytes|size)", name) && !matches("-?[0-9]+(\\.[0-9]+)?", value))
        return FAIL(err, ERROR_CONFIG, "kafka.%s takes a number with no unit, not \"%s\"", name,
                    value);
    return true;
}

static bool apply(const struct setting *setting, rd_kafka_conf_t *conf, struct error *err)
{
    char reason[512];
    if (!check_promises(setting->key, setting->value, err) ||
        !check_unit(setting->key, setting->value, err))
        return false;
    switch (rd_kafka_conf_set(conf, setting->key, setting->value, reason, sizeof reason)) {
    case RD_KAFKA_CONF_OK:
        return true;
    case RD_KAFKA_CONF_UNKNOWN:
        error_set(err, ERROR_CONFIG, "unknown option kafka.%s", setting->key);
        suggest(setting->key, err);
        return false;
    default:
        return FAIL(err, ERROR_CONFIG, "kafka.%s: %s", setting->key, reason);
    }
}

static const char *value_of(const struct config *config, const char *key)
{
    const struct setting *setting = settings_find(config->settings, "kafka", key);
    return setting && *setting->value ? setting->value : NULL;
}

static bool has_key(const struct config *config, const char *pattern)
{
    for (guint i = 0; i < config->settings->len; i++) {
        const struct setting *setting = config->settings->pdata[i];
        if (strcmp(setting->section, "kafka") == 0 && *setting->value &&
            matches(pattern, setting->key))
            return true;
    }
    return false;
}

/* Not every librdkafka has OIDC, so walpost runs the client-credentials grant itself. The other
 * grants are left to a librdkafka that has them. */
static bool runs_oidc(const struct config *config)
{
    const char *method = value_of(config, OAUTH "method");
    return method && matches("oidc", method) &&
           !has_key(config, OAUTH "(grant|assertion|metadata|sub)\\..*");
}

struct kafka_login kafka_login_of(const struct config *config)
{
    const char *servers = value_of(config, "bootstrap.servers");
    return (struct kafka_login){
        .uses_aws = value_of(config, "auth") != NULL,
        .aws_region = value_of(config, "aws_region"),
        .servers = servers ? servers : "",
        .token = value_of(config, "token"),
        .token_command = value_of(config, "token_command"),
        .url = runs_oidc(config) ? value_of(config, OAUTH "token.endpoint.url") : NULL,
        .client_id = value_of(config, OAUTH "client.id"),
        .client_secret = value_of(config, OAUTH "client.secret"),
        .scope = value_of(config, OAUTH "scope"),
        .ca_location = value_of(config, "https.ca.location"),
        .ca_pem = value_of(config, "https.ca.pem"),
        .extensions = value_of(config, OAUTH "extensions"),
    };
}

/* Whether walpost reads that key itself, in place of librdkafka. */
static bool is_own(const char *key, const struct kafka_login *login)
{
    if (matches("auth|aws_region|token|token_command", key))
        return true;
    if (login->url &&
        matches(OAUTH
                "(method|client.id|client.secret|scope|token.endpoint.url)|https.ca.(location|pem)",
                key))
        return true;
    return kafka_login_has_source(login) && strcmp(key, OAUTH "extensions") == 0;
}

static bool check_login(const struct config *config, struct error *err)
{
    struct kafka_login login = kafka_login_of(config);
    const char *protocol = value_of(config, "security.protocol");
    const char *mechanism = value_of(config, "sasl.mechanism");
    if (!mechanism)
        mechanism = value_of(config, "sasl.mechanisms");
    if (login.uses_aws && !matches("aws_iam", value_of(config, "auth")))
        return FAIL(err, ERROR_CONFIG, "kafka.auth can only be aws_iam");
    if (runs_oidc(config) && (!login.url || !login.client_id || !login.client_secret))
        return FAIL(err, ERROR_CONFIG,
                    "kafka." OAUTH "method = oidc needs " OAUTH "token.endpoint.url, " OAUTH
                    "client.id and " OAUTH "client.secret");
    if (login.uses_aws + !!login.token + !!login.token_command + !!login.url > 1)
        return FAIL(err, ERROR_CONFIG,
                    "[kafka] takes only one of auth, token_command, token_file and " OAUTH
                    "method");
    if (kafka_login_has_source(&login) && ((mechanism && !matches("OAUTHBEARER", mechanism)) ||
                                           (protocol && !matches("sasl_.*", protocol)))) {
        error_set(err, ERROR_CONFIG,
                  "a login by token needs kafka.sasl.mechanism = OAUTHBEARER, and a "
                  "security.protocol with SASL");
        return FAIL_HINT(err, "without these two options, it uses OAUTHBEARER over SASL_SSL");
    }
    if (!kafka_login_has_source(&login) && mechanism && matches("OAUTHBEARER", mechanism) &&
        protocol && matches("sasl_.*", protocol) &&
        !has_key(config, OAUTH "method|enable." OAUTH "unsecure.jwt")) {
        error_set(err, ERROR_CONFIG, "kafka.sasl.mechanism = OAUTHBEARER has no source of tokens");
        return FAIL_HINT(err,
                         "set " OAUTH "method = oidc, token_command, token_file or auth = aws_iam");
    }
    return true;
}

bool kafka_config_apply(const struct config *config, rd_kafka_conf_t *conf, struct error *err)
{
    rd_kafka_conf_set(conf, "bootstrap.servers", "localhost:9092", NULL, 0);
    struct kafka_login login = kafka_login_of(config);
    if (kafka_login_has_source(&login)) {
        rd_kafka_conf_set(conf, "security.protocol", "SASL_SSL", NULL, 0);
        rd_kafka_conf_set(conf, "sasl.mechanism", "OAUTHBEARER", NULL, 0);
    }
    for (guint i = 0; i < config->settings->len; i++) {
        const struct setting *setting = config->settings->pdata[i];
        if (strcmp(setting->section, "kafka") != 0 || !*setting->value ||
            is_own(setting->key, &login))
            continue;
        if (!apply(setting, conf, err))
            return FAIL_PREFIX(err, "%s", setting->origin);
    }
    return true;
}

static bool check(const struct config *config, const void *values G_GNUC_UNUSED, struct error *err)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    bool ok = check_login(config, err) && kafka_config_apply(config, conf, err);
    rd_kafka_conf_destroy(conf);
    return ok;
}

static const struct option no_options[] = {{0}};

const struct section kafka_section = {
    "kafka",
    "Any librdkafka property, each with a `_file` twin, such as `sasl.password_file`. "
    "`bootstrap.servers` is `localhost:9092` unless set. Values that would break a guarantee, such "
    "as `acks = 1`, are refused with the reason. What `debug` asks for shows with `log.level = "
    "debug`. For [logins by token](logins.md) it also takes `auth = aws_iam`, `aws_region`, "
    "`token_command` and `token_file`.",
    no_options, check};
