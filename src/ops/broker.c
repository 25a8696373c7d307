#include "ops/broker.h"

#include "base/text.h"
#include "kafka/create.h"

static void on_error(rd_kafka_t *client G_GNUC_UNUSED, int code, const char *reason, void *pointer)
{
    struct broker *broker = pointer;
    /* "All brokers are down" follows every cause and names none. */
    if (broker->trouble_code == RD_KAFKA_RESP_ERR__AUTHENTICATION ||
        (broker->trouble_code && code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN))
        return;
    broker->trouble_code = code;
    kafka_explain(code, reason, &broker->trouble);
}

static struct broker *open_at_level(const struct config *config, const char *isolation,
                                    int timeout_ms, struct error *err)
{
    static const char *const defaults[] = {
        "enable.auto.commit",
        "false",
        "enable.partition.eof",
        "true",
        "queued.max.messages.kbytes",
        "2048",
        "queued.min.messages",
        "10000",
        "fetch.wait.max.ms",
        "50",
        NULL,
    };
    rd_kafka_conf_t *conf = kafka_conf_new(config, defaults, err);
    if (!conf)
        return NULL;
    GUARD(broker_close) struct broker *broker = g_new0(struct broker, 1);
    rd_kafka_conf_set(conf, "isolation.level", isolation, NULL, 0);
    rd_kafka_conf_set(conf, "allow.auto.create.topics", "false", NULL, 0);
    rd_kafka_conf_set_opaque(conf, broker);
    rd_kafka_conf_set_error_cb(conf, on_error);
    broker->client = kafka_client_new(config, RD_KAFKA_CONSUMER, conf, &broker->renewal, err);
    if (!broker->client)
        return NULL;
    if (!rd_kafka_metadata(broker->client, 1, NULL, &broker->metadata, timeout_ms))
        return g_steal_pointer(&broker);

    kafka_explain(RD_KAFKA_RESP_ERR__TIMED_OUT, "no broker answered", &broker->trouble);
    rd_kafka_poll(broker->client, 0);
    *err = broker->trouble;
    error_prefix(err, "could not reach Kafka in %s", duration_text(timeout_ms).text);
    return NULL;
}

struct broker *broker_open(const struct config *config, int timeout_ms, struct error *err)
{
    return open_at_level(config, "read_committed", timeout_ms, err);
}

struct broker *broker_open_uncommitted(const struct config *config, int timeout_ms,
                                       struct error *err)
{
    return open_at_level(config, "read_uncommitted", timeout_ms, err);
}

void broker_close(struct broker *broker)
{
    if (broker->metadata)
        rd_kafka_metadata_destroy(broker->metadata);
    if (broker->client) {
        rd_kafka_poll(broker->client, 0); /* writes its log */
        kafka_consumer_destroy(broker->client, broker->renewal);
    }
    g_free(broker);
}

const rd_kafka_metadata_topic_t *broker_topic(const struct broker *broker, const char *name)
{
    for (int i = 0; i < broker->metadata->topic_cnt; i++) {
        if (strcmp(broker->metadata->topics[i].topic, name) == 0)
            return &broker->metadata->topics[i];
    }
    return NULL;
}

static rd_kafka_event_t *describe(const struct broker *broker, rd_kafka_ResourceType_t type,
                                  const char *const *names, size_t count, int timeout_ms)
{
    g_autofree rd_kafka_ConfigResource_t **resources = g_new(rd_kafka_ConfigResource_t *, count);
    for (size_t i = 0; i < count; i++)
        resources[i] = rd_kafka_ConfigResource_new(type, names[i]);
    rd_kafka_AdminOptions_t *options =
        rd_kafka_AdminOptions_new(broker->client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, NULL, 0);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(broker->client);
    rd_kafka_DescribeConfigs(broker->client, resources, count, options, queue);
    rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, -1);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_ConfigResource_destroy_array(resources, count);
    return answer;
}

/* A setting of the resource at `index`, or "". */
static const char *setting(rd_kafka_event_t *answer, size_t index, const char *name)
{
    size_t count = 0;
    const rd_kafka_ConfigResource_t **resources =
        rd_kafka_DescribeConfigs_result_resources(answer, &count);
    if (rd_kafka_event_error(answer) || index >= count)
        return "";
    const rd_kafka_ConfigEntry_t **entries =
        rd_kafka_ConfigResource_configs(resources[index], &count);
    for (size_t i = 0; i < count; i++) {
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        if (value && strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0)
            return value;
    }
    return "";
}

void broker_describe(const struct broker *broker, const char *const *names, size_t count,
                     int timeout_ms, struct topic_settings *settings)
{
    if (count == 0)
        return;
    g_autoptr(rd_kafka_event_t) answer =
        describe(broker, RD_KAFKA_RESOURCE_TOPIC, names, count, timeout_ms);
    for (size_t i = 0; i < count; i++) {
        const char *limit = setting(answer, i, "max.message.bytes");
        settings[i] = (struct topic_settings){
            .known = *limit,
            .max_message_bytes = g_ascii_strtoll(limit, NULL, 10),
            .min_in_sync = g_ascii_strtoll(setting(answer, i, "min.insync.replicas"), NULL, 10),
            .compacted = strstr(setting(answer, i, "cleanup.policy"), "compact"),
        };
    }
}

bool broker_creates_topics(const struct broker *broker, int timeout_ms)
{
    if (broker->metadata->broker_cnt == 0)
        return false;
    struct number_text id = number_text(broker->metadata->brokers[0].id);
    g_autoptr(rd_kafka_event_t) answer =
        describe(broker, RD_KAFKA_RESOURCE_BROKER, (const char *[]){id.text}, 1, timeout_ms);
    return g_str_equal(setting(answer, 0, "auto.create.topics.enable"), "true");
}

bool broker_would_create(const struct broker *broker, const struct topics_config *config,
                         const char *name, int timeout_ms, struct error *err)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(broker->client);
    struct topic_creation request = {config, name, timeout_ms, .validate_only = true};
    kafka_create_topic(broker->client, &request, queue);
    g_autoptr(rd_kafka_event_t) answer = rd_kafka_queue_poll(queue, -1);
    rd_kafka_queue_destroy(queue);
    enum creation_result result = kafka_creation_result(answer, &name, err);
    return result == CREATION_DONE || result == CREATION_EXISTED;
}

bool broker_try_transactions(const struct config *config, const char *id, int timeout_ms,
                             struct error *err)
{
    struct token_renewal *renewal = NULL;
    rd_kafka_conf_t *conf =
        kafka_conf_new(config, (const char *[]){"transactional.id", id, NULL}, err);
    rd_kafka_t *client =
        conf ? kafka_client_new(config, RD_KAFKA_PRODUCER, conf, &renewal, err) : NULL;
    if (!client)
        return false;
    rd_kafka_error_t *error = rd_kafka_init_transactions(client, timeout_ms);
    bool ok = error == NULL;
    if (error) {
        error_set(err, rd_kafka_error_is_retriable(error) ? ERROR_TRANSIENT : ERROR_OPERATOR, "%s",
                  rd_kafka_error_string(error));
        rd_kafka_error_destroy(error);
    }
    token_renewal_stop(renewal);
    rd_kafka_destroy(client);
    return ok;
}
