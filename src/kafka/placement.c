#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "kafka/producer_parts.h"

enum {
    REFRESH_MS = 30000,
    /* A broker that creates topics on demand calls a new one missing for a moment. */
    WARN_AFTER_MS = 1000,
};

void placement_add(struct producer *producer, struct topic *topic, struct message *message)
{
    if (topic_add(topic, message))
        return;
    struct error why;
    error_set(&why, ERROR_BAD_EVENT, "the topic has no partition %d", message->record.partition);
    delivery_refuse(producer, message, &why);
}

void placement_blame(struct topic *topic, rd_kafka_resp_err_t trouble, int64_t asked_ms)
{
    if (!topic->trouble) {
        topic->troubled_ms = asked_ms;
        topic->warned = false;
    }
    topic->trouble = trouble;
    topic->checked_ms = asked_ms;
    topic->lookup_due_ms = asked_ms + MIN(50 + (asked_ms - topic->troubled_ms) / 2, 1000);
}

static void look_up(struct producer *producer, struct topic *topic)
{
    if (!topic->handle)
        topic->handle = rd_kafka_topic_new(producer->link.client, topic->name, NULL);
    rd_kafka_resp_err_t trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    int count = 0;
    int64_t asked_ms = clock_ms();
    bool answered = link_look_up(&producer->link, topic->handle, &trouble, &count);
    bool known = topic->partition_count > 0 || (answered && !trouble && count > 0);
    topic->lookup_due_ms = clock_ms() + (known ? REFRESH_MS : 100);
    if (!answered) {
        /* An outage is no evidence, so the wait for the topic starts again. */
        topic->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    } else if (!trouble && count > 0) {
        /* Only an acknowledgement shows that it may also be written to. */
        if (topic->trouble != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            topic->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
        topic_set_partitions(topic, count);
        for (GList *link; (link = g_queue_pop_head_link(&topic->unplaced));)
            placement_add(producer, topic, link->data);
    } else if (!known && (trouble == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
                          trouble == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                          trouble == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)) {
        placement_blame(topic, trouble, asked_ms);
    }
}

static void describe(const struct topic *topic, struct error *why)
{
    if (topic->trouble == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        error_set(why, ERROR_BAD_EVENT, "the topic does not exist");
        error_hint(why, "create it");
    } else if (topic->trouble == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
        error_set(why, ERROR_BAD_EVENT, "the topic is forbidden: authorization failed");
        error_hint(why, "give the relay's Kafka user the Write permission on it");
    } else {
        error_set(why, ERROR_BAD_EVENT, "the broker calls the topic invalid");
    }
}

/* Only a record that was already waiting at the last try is refused, as the topic may have been
 * created since. */
static void judge(struct producer *producer, struct topic *topic)
{
    int64_t wait_ms = producer->config->relay.topic_wait_ms;
    int64_t waited_ms = topic->checked_ms - topic->troubled_ms;
    struct error why;
    describe(topic, &why);
    if (waited_ms >= wait_ms) {
        for (struct message *first; (first = g_queue_peek_head(&topic->unplaced)) &&
                                    first->queued_ms <= topic->checked_ms;) {
            g_queue_pop_head_link(&topic->unplaced);
            delivery_refuse(producer, first, &why);
        }
    } else if (waited_ms >= WARN_AFTER_MS && !topic->warned) {
        topic->warned = true;
        error_prefix(&why, "waiting up to %s for topic \"%s\"", duration_text(wait_ms).text,
                     topic->name);
        log_failure(LOG_WARNING, &why);
    }
}

void placement_tend(struct producer *producer, struct topic *topic, int *wait_ms)
{
    if (topic->trouble && topic->unplaced.head)
        judge(producer, topic);
    bool waits = topic->unplaced.head != NULL;
    /* Many topics take turns with the caller's other work. */
    if (producer->now_ms >= topic->lookup_due_ms && (waits || topic->partition_count > 0) &&
        clock_ms() - producer->now_ms < 100) {
        look_up(producer, topic);
        *wait_ms = 0;
    }
    if (waits)
        lower_wait(wait_ms, topic->lookup_due_ms, producer->now_ms);
}
