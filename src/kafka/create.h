/* Asks the brokers to create a topic as [topics] describes it. */
#pragma once

#include "kafka/client.h"

struct topic_creation {
    const struct topics_config *config;
    const char *name; /* a legal one */
    int timeout_ms;
    bool validate_only; /* the brokers say whether they would, and create nothing */
};

/* It does not wait. The answer arrives on `queue`. */
void kafka_create_topic(rd_kafka_t *client, const struct topic_creation *request,
                        rd_kafka_queue_t *queue);

enum creation_result {
    CREATION_DONE,
    CREATION_EXISTED,
    CREATION_REFUSED,
    CREATION_UNANSWERED,
};

/* Reads that answer. `name` borrows from it, and may be left alone where it is CREATION_UNANSWERED.
 * `why` is filled in for that and for CREATION_REFUSED. */
enum creation_result kafka_creation_result(rd_kafka_event_t *answer, const char **name,
                                           struct error *why);
