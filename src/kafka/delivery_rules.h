/* The producer's decisions: when records go, and what a delivery report means. No I/O, and the
 * time is an argument. */
#pragma once

#include "kafka/topic.h"

/* Whether the message must be the partition's only one in flight. */
bool delivery_must_go_alone(const struct partition *partition, const struct message *message,
                            int64_t now_ms);

/* When the partition's held messages, of which it has some, should be sent. `idle` says that the
 * producer has nothing in flight. */
int64_t delivery_due_ms(const struct partition *partition, bool idle, int64_t now_ms);

enum delivery_result {
    DELIVERY_STORED,
    DELIVERY_TOO_LARGE, /* the batch, or a record in it */
    DELIVERY_REFUSED,   /* for something else about a record in the batch */
    DELIVERY_FORBIDDEN, /* the topic may not be written to */
    DELIVERY_FAILED,    /* for no fault of the records, so they wait as in an outage */
};

enum delivery_result delivery_classify(rd_kafka_resp_err_t code, int64_t offset);

enum refusal_action {
    REFUSAL_SEND_AGAIN, /* in a batch of half the size */
    REFUSAL_SEND_ALONE,
    REFUSAL_GIVE_UP,
};

/* What becomes of a message whose batch was refused. `batch_bytes` is the client's batch.size. */
enum refusal_action delivery_after_refusal(const struct message *message, bool too_large,
                                           size_t batch_bytes);
