/* Questions to Kafka about its brokers and topics. Nothing here creates a topic or writes a record.
 * One thread at a time. */
#pragma once

#include "kafka/client.h"

struct broker {
    rd_kafka_t *client; /* a consumer outside any group */
    struct token_renewal *renewal;
    /* Every broker, and every topic that the login may see, as they were at broker_open(). */
    const rd_kafka_metadata_t *metadata;
    struct error trouble; /* the most telling error event so far */
    rd_kafka_resp_err_t trouble_code;
};

/* Fails with the cause, such as a refused login, where no broker answers within `timeout_ms`. */
struct broker *broker_open(const struct config *config, int timeout_ms, struct error *err);
/* The same, with a client that also reads aborted records, and those behind an open transaction. */
struct broker *broker_open_uncommitted(const struct config *config, int timeout_ms,
                                       struct error *err);
void broker_close(struct broker *broker);
GUARD_DEFINE(broker, broker_close)

/* NULL where the topic does not exist or the login may not see it. */
const rd_kafka_metadata_topic_t *broker_topic(const struct broker *broker, const char *name);

struct topic_settings {
    bool known; /* false where the login lacks DescribeConfigs, or no answer came in time */
    int64_t max_message_bytes, min_in_sync;
    bool compacted;
};

/* Fills in `settings[i]` for each of the `count` names. */
void broker_describe(const struct broker *broker, const char *const *names, size_t count,
                     int timeout_ms, struct topic_settings *settings);

/* Whether the brokers make a topic when it is first written to. False where they do not say. */
bool broker_creates_topics(const struct broker *broker, int timeout_ms);

/* Fails with the brokers' reason where they would not create that topic as [topics] asks. */
MUST_CHECK bool broker_would_create(const struct broker *broker, const struct topics_config *config,
                                    const char *name, int timeout_ms, struct error *err);

/* Starts transactions under that id, which fences its other producers, and begins none. An
 * ERROR_OPERATOR is a refusal, and an ERROR_TRANSIENT no answer in time. */
MUST_CHECK bool broker_try_transactions(const struct config *config, const char *id, int timeout_ms,
                                        struct error *err);
