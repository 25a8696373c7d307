#include "base/text.h"
#include "kafka/producer_parts.h"

enum {
    /* A live record goes at once when nothing is in flight, and otherwise gathers company until the
     * broker has answered. So batches grow with the load, up to these limits. */
    LIVE_HOLD_MS = 5,
    BACKLOG_HOLD_MS = 20,
    BATCH_BYTES = 128 * 1024,
    /* A broker forgets a producer that has been silent on a partition. */
    FORGOTTEN_MS = 60000,
};

void delivery_refuse(struct producer *producer, struct message *message, const struct error *why)
{
    if (producer->listener.stops_at_refusal)
        producer->last_ticket = MIN(producer->last_ticket, message->ticket);
    producer->listener.done(producer->listener.context, message->ticket, why);
    g_free(message);
}

static void refuse_for(struct producer *producer, struct message *message, rd_kafka_resp_err_t code)
{
    struct error why;
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR__QUEUE_FULL ||
        code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE) {
        error_set(&why, ERROR_BAD_EVENT, "record too large (%s)",
                  size_text((int64_t)message->bytes).text);
        error_hint(&why, "raise the topic's max.message.bytes, or set kafka.compression.type");
    } else if (!message->record.key.data && code == RD_KAFKA_RESP_ERR_INVALID_RECORD) {
        error_set(&why, ERROR_BAD_EVENT, "the record has no key, which a compacted topic refuses");
    } else {
        error_set(&why, ERROR_BAD_EVENT, "%s", rd_kafka_err2str(code));
    }
    delivery_refuse(producer, message, &why);
}

static void fail(struct producer *producer, rd_kafka_resp_err_t code)
{
    if (producer->failed_ms)
        return;
    producer->failed_ms = producer->now_ms;
    if (!producer->link.broken)
        kafka_explain(code, code ? NULL : "a record was acknowledged without an offset",
                      &producer->link.cause);
}

static rd_kafka_resp_err_t produce(rd_kafka_t *client, struct message *message)
{
    const struct record *record = &message->record;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count);
    for (const struct header *at = record->headers; at < record->headers + record->header_count;
         at++)
        rd_kafka_header_add(headers, at->name.data, (ssize_t)at->name.size, at->value.data,
                            (ssize_t)at->value.size);
    rd_kafka_resp_err_t code =
        rd_kafka_producev(client, RD_KAFKA_V_RKT(message->lane->topic->handle),
                          RD_KAFKA_V_PARTITION(message->lane->partition),
                          RD_KAFKA_V_KEY(record->key.data, record->key.size),
                          RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
                          RD_KAFKA_V_TIMESTAMP(record->timestamp_ms), RD_KAFKA_V_HEADERS(headers),
                          RD_KAFKA_V_OPAQUE(message), RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

/* A broker takes any sequence number from a producer that it does not know. If it refused the first
 * batch and took the second, librdkafka would report both as stored. So the first goes alone. */
static bool must_go_alone(const struct lane *lane, const struct message *message, int64_t now_ms)
{
    return message->suspect || !lane->acked_ms ||
           (!lane->sent.head && now_ms - lane->acked_ms > FORGOTTEN_MS);
}

static bool is_due(const struct producer *producer, const struct lane *lane, bool idle,
                   int *wait_ms)
{
    const struct message *first = lane->held.head->data;
    const struct message *last = lane->held.tail->data;
    int64_t due_ms = first->queued_ms + (last->live ? LIVE_HOLD_MS : BACKLOG_HOLD_MS);
    if ((idle && last->live) || lane->held_bytes >= BATCH_BYTES || producer->now_ms >= due_ms ||
        must_go_alone(lane, first, producer->now_ms))
        return true;
    lower_wait(wait_ms, due_ms, producer->now_ms);
    return false;
}

void delivery_release(struct producer *producer, struct lane *lane, bool idle, int *wait_ms)
{
    if (!lane->held.head || lane->alone || !is_due(producer, lane, idle, wait_ms))
        return;
    if (lane->partition == (int32_t)(lane->topic->keyless_turn % lane->topic->lanes->len))
        lane->topic->keyless_turn++;
    while (lane->held.head && !lane->alone && !producer->failed_ms) {
        struct message *message = lane->held.head->data;
        bool alone = must_go_alone(lane, message, producer->now_ms);
        if ((alone && lane->sent.head) || message->ticket > producer->last_ticket)
            return;
        rd_kafka_resp_err_t code = produce(producer->link.client, message);
        if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && producer->in_flight > 0)
            return;
        if (code && code != RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE &&
            code != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            fail(producer, code);
            *wait_ms = 0;
            return;
        }
        g_queue_pop_head_link(&lane->held);
        lane->held_bytes -= message->bytes;
        if (code) {
            refuse_for(producer, message, code);
            continue;
        }
        g_queue_push_tail_link(&lane->sent, &message->link);
        lane->alone = alone;
        lane->sent_ms = producer->now_ms;
        if (producer->in_flight++ == 0)
            producer->progress_ms = producer->now_ms;
    }
}

static void acknowledge(struct producer *producer, struct message *message)
{
    struct lane *lane = message->lane;
    g_queue_unlink(&lane->sent, &message->link);
    lane->alone = false;
    lane->acked_ms = producer->progress_ms = producer->now_ms;
    lane->topic->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    producer->failures = 0;
    link_up(&producer->link);
    producer->listener.done(producer->listener.context, message->ticket, NULL);
    g_free(message);
}

/* A broker refuses a batch as a whole, so only a record that fails alone is to blame. After one
 * that was too large, the next client's are half the size, and the records that fit those stay
 * together. */
static void suspect(struct producer *producer, struct message *message, rd_kafka_resp_err_t code)
{
    bool too_large = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
                     code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
    producer->explained = true;
    if (!message->lane->alone) {
        message->suspect |= !too_large || message->bytes >= producer->link.batch_bytes / 2;
        producer->batch_too_large |= too_large;
        return;
    }
    if (too_large && message->suspect && producer->link.batch_shrink > 0)
        producer->link.batch_shrink--; /* it was this record, not the size of batches */
    g_queue_unlink(&message->lane->sent, &message->link);
    refuse_for(producer, message, code);
}

void delivery_report(void *context, const rd_kafka_message_t *report)
{
    struct producer *producer = context;
    struct message *message = report->_private;
    producer->in_flight--;
    /* librdkafka infers some successes from a later batch's. Only an offset is proof. */
    if (!report->err && report->offset >= 0) {
        acknowledge(producer, message);
        return;
    }
    fail(producer, report->err);
    switch (report->err) {
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
        suspect(producer, message, report->err);
        break;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        producer->explained = true;
        placement_blame(message->lane->topic, report->err, message->lane->sent_ms);
        break;
    default:
        break;
    }
}
