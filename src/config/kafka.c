#include "config/kafka.h"

#include "base/text.h"
#include "config/config.h"
#include "config/settings.h"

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
    {"transactional.id", NULL, "walpost does not use Kafka transactions"},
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

bool kafka_config_apply(const struct config *config, rd_kafka_conf_t *conf, struct error *err)
{
    rd_kafka_conf_set(conf, "bootstrap.servers", "localhost:9092", NULL, 0);
    for (guint i = 0; i < config->settings->len; i++) {
        const struct setting *setting = config->settings->pdata[i];
        if (strcmp(setting->section, "kafka") == 0 && *setting->value && !apply(setting, conf, err))
            return FAIL_PREFIX(err, "%s", setting->origin);
    }
    return true;
}

static bool check(const struct config *config, const void *values G_GNUC_UNUSED, struct error *err)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    bool ok = kafka_config_apply(config, conf, err);
    rd_kafka_conf_destroy(conf);
    return ok;
}

static const struct option no_options[] = {{0}};

const struct section kafka_section = {
    "kafka",
    "Any librdkafka property, each with a `_file` twin, such as `sasl.password_file`. "
    "`bootstrap.servers` is `localhost:9092` unless set. Values that would break a guarantee, such "
    "as `acks = 1`, are refused with the reason. What `debug` asks for shows with `log.level = "
    "debug`.",
    no_options, check};
