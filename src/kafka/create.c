#include "kafka/create.h"

static int or_default(int64_t number)
{
    return number > 0 ? (int)number : -1;
}

void kafka_create_topic(rd_kafka_t *client, const struct topic_creation *request,
                        rd_kafka_queue_t *queue)
{
    const struct topics_config *config = request->config;
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(request->name, or_default(config->partitions),
                              or_default(config->replication_factor), NULL, 0);
    g_auto(GStrv) settings = topics_settings(config);
    for (char **setting = settings; *setting; setting++) {
        g_auto(GStrv) parts = g_strsplit(*setting, "=", 2);
        rd_kafka_NewTopic_set_config(topic, parts[0], parts[1]);
    }
    rd_kafka_AdminOptions_t *options =
        rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(options, request->timeout_ms, NULL, 0);
    rd_kafka_AdminOptions_set_operation_timeout(options, request->timeout_ms, NULL, 0);
    rd_kafka_AdminOptions_set_validate_only(options, request->validate_only, NULL, 0);
    rd_kafka_CreateTopics(client, &topic, 1, options, queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_NewTopic_destroy(topic);
}

enum creation_result kafka_creation_result(rd_kafka_event_t *answer, const char **name,
                                           struct error *why)
{
    rd_kafka_resp_err_t code = rd_kafka_event_error(answer);
    if (code) {
        kafka_explain(code, rd_kafka_event_error_string(answer), why);
        return CREATION_UNANSWERED;
    }
    size_t count = 0;
    const rd_kafka_topic_result_t **results = rd_kafka_CreateTopics_result_topics(answer, &count);
    if (count != 1) {
        error_set(why, ERROR_TRANSIENT, "the broker's answer names no topic");
        return CREATION_UNANSWERED;
    }
    *name = rd_kafka_topic_result_name(results[0]);
    code = rd_kafka_topic_result_error(results[0]);
    kafka_explain(code, rd_kafka_topic_result_error_string(results[0]), why);
    switch (code) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        return CREATION_DONE;
    case RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS:
        return CREATION_EXISTED;
    case RD_KAFKA_RESP_ERR_NOT_CONTROLLER:
    case RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT:
    case RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED:
        return CREATION_UNANSWERED;
    default:
        return CREATION_REFUSED;
    }
}
