#include "base/text.h"
#include "kafka/delivery_rules.h"
#include "kafka/producer_parts.h"

void delivery_refuse(struct producer *producer, struct message *message, const struct error *why)
{
    if (producer->listener.stops_at_refusal)
        producer->last_ticket = MIN(producer->last_ticket, message->ticket);
    /* An open transaction may hold records that must not overtake this one. */
    if (producer->listener.stops_at_refusal && producer->transaction.state == TRANSACTION_OPEN &&
        !producer->failed_ms) {
        producer->failed_ms = producer->now_ms;
        producer->explained = true;
    }
    producer->listener.done(producer->listener.context, message->ticket, why);
    g_free(message);
}

static void refuse_for(struct producer *producer, struct message *message, rd_kafka_resp_err_t code)
{
    struct error why;
    if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL ||
        delivery_classify(code, -1) == DELIVERY_TOO_LARGE) {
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
    if (!producer->connection.broken || code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION)
        kafka_explain(code, code ? NULL : "a record was acknowledged without an offset",
                      &producer->connection.cause);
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
        rd_kafka_producev(client, RD_KAFKA_V_RKT(message->partition->topic->handle),
                          RD_KAFKA_V_PARTITION(message->partition->number),
                          RD_KAFKA_V_KEY(record->key.data, record->key.size),
                          RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
                          RD_KAFKA_V_TIMESTAMP(record->timestamp_ms), RD_KAFKA_V_HEADERS(headers),
                          RD_KAFKA_V_OPAQUE(message), RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

/* A record has left the cache while it was held. This brings the next one's key and headers back
 * while librdkafka takes the present one. */
static void prefetch(const void *message)
{
    for (size_t at = 0; message && at < 448; at += 64)
        __builtin_prefetch((const char *)message + at, 1);
}

void delivery_release(struct producer *producer, struct partition *partition, bool idle,
                      int *wait_ms)
{
    if (!partition->held.head || partition->alone)
        return;
    int64_t due_ms = delivery_due_ms(partition, idle, producer->now_ms);
    if (due_ms > producer->now_ms) {
        lower_wait(wait_ms, due_ms, producer->now_ms);
        return;
    }
    if (partition->number ==
        (int32_t)(partition->topic->keyless_turn % partition->topic->partitions->len))
        partition->topic->keyless_turn++;
    while (partition->held.head && !partition->alone && !producer->failed_ms) {
        struct message *message = partition->held.head->data;
        bool alone = delivery_must_go_alone(partition, message, producer->now_ms);
        if ((alone && partition->sent.head) || message->ticket > producer->last_ticket)
            return;
        prefetch(message->link.next);
        rd_kafka_resp_err_t code = produce(producer->connection.client, message);
        if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && producer->in_flight > 0)
            return;
        if (code && code != RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE &&
            code != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            fail(producer, code);
            *wait_ms = 0;
            return;
        }
        g_queue_pop_head_link(&partition->held);
        partition->held_bytes -= message->bytes;
        if (code) {
            refuse_for(producer, message, code);
            continue;
        }
        g_queue_push_tail_link(&partition->sent, &message->link);
        partition->alone = alone;
        partition->sent_ms = producer->now_ms;
        if (producer->in_flight++ == 0)
            producer->progress_ms = producer->now_ms;
    }
}

static void acknowledge(struct producer *producer, struct message *message)
{
    struct partition *partition = message->partition;
    g_queue_unlink(&partition->sent, &message->link);
    partition->alone = false;
    partition->acked_ms = producer->progress_ms = producer->now_ms;
    partition->topic->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    if (producer->listener.transactions) {
        message->send_alone = false;
        g_queue_push_tail_link(&producer->transaction.acknowledged, &message->link);
        return;
    }
    producer->failures = 0;
    connection_up(&producer->connection);
    producer->listener.done(producer->listener.context, message->ticket, NULL);
    g_free(message);
}

static void handle_refusal(struct producer *producer, struct message *message,
                           rd_kafka_resp_err_t code, bool too_large)
{
    struct connection *connection = &producer->connection;
    producer->explained = true;
    enum refusal_action action =
        delivery_after_refusal(message, too_large, connection->batch_bytes);
    if (action != REFUSAL_GIVE_UP) {
        message->send_alone |= action == REFUSAL_SEND_ALONE;
        producer->batch_too_large |= too_large;
        return;
    }
    /* This record was too large by itself, so batches can have their size back. */
    if (too_large && message->send_alone && connection->batch_shrink > 0)
        connection->batch_shrink--;
    g_queue_unlink(&message->partition->sent, &message->link);
    refuse_for(producer, message, code);
}

void delivery_report(void *context, const rd_kafka_message_t *report)
{
    struct producer *producer = context;
    struct message *message = report->_private;
    producer->in_flight--;
    enum delivery_result result = delivery_classify(report->err, report->offset);
    if (result == DELIVERY_STORED) {
        acknowledge(producer, message);
        return;
    }
    fail(producer, report->err);
    if (result == DELIVERY_TOO_LARGE || result == DELIVERY_REFUSED) {
        handle_refusal(producer, message, report->err, result == DELIVERY_TOO_LARGE);
    } else if (result == DELIVERY_FORBIDDEN) {
        producer->explained = true;
        metadata_note_trouble(message->partition->topic, report->err, message->partition->sent_ms);
    }
}
