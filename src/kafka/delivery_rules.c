#include "kafka/delivery_rules.h"

enum {
    /* A live record goes at once when nothing is in flight, and otherwise waits for others until
     * the broker has answered. So batches grow with the load, up to these limits. */
    LIVE_HOLD_MS = 5,
    BACKLOG_HOLD_MS = 20,
    BATCH_BYTES = 128 * 1024,
    /* A broker forgets a producer that has been silent on a partition. */
    FORGOTTEN_MS = 60000,
};

/* A broker takes any sequence number from a producer that it does not know. If it refused the first
 * batch and took the second, librdkafka would report both as stored. So the first goes alone. */
bool delivery_must_go_alone(const struct partition *partition, const struct message *message,
                            int64_t now_ms)
{
    if (message->send_alone || !partition->acked_ms)
        return true;
    return !partition->sent.head && now_ms - partition->acked_ms > FORGOTTEN_MS;
}

int64_t delivery_due_ms(const struct partition *partition, bool idle, int64_t now_ms)
{
    const struct message *first = partition->held.head->data;
    const struct message *last = partition->held.tail->data;
    if ((idle && last->live) || partition->held_bytes >= BATCH_BYTES ||
        delivery_must_go_alone(partition, first, now_ms))
        return now_ms;
    return first->queued_ms + (last->live ? LIVE_HOLD_MS : BACKLOG_HOLD_MS);
}

enum delivery_result delivery_classify(rd_kafka_resp_err_t code, int64_t offset)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        /* librdkafka infers some successes from a later batch's. Only an offset is proof. */
        return offset >= 0 ? DELIVERY_STORED : DELIVERY_FAILED;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return DELIVERY_TOO_LARGE;
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        return DELIVERY_REFUSED;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return DELIVERY_FORBIDDEN;
    default:
        /* This includes POLICY_VIOLATION, with which Azure Event Hubs throttles. */
        return DELIVERY_FAILED;
    }
}

/* A broker refuses a batch as a whole, so only a record that fails alone is to blame. After a batch
 * that was too large, the next client's are half the size, and the records that fit those stay
 * together. */
enum refusal_action delivery_after_refusal(const struct message *message, bool too_large,
                                           size_t batch_bytes)
{
    if (message->partition->alone)
        return REFUSAL_GIVE_UP;
    return too_large && message->bytes < batch_bytes / 2 ? REFUSAL_SEND_AGAIN : REFUSAL_SEND_ALONE;
}
