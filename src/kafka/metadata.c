#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "kafka/create.h"
#include "kafka/position_topic.h"
#include "kafka/producer_parts.h"

enum {
    REFRESH_MS = 30000,
    CREATE_TIMEOUT_MS = 5000,
    /* A broker that creates topics on demand calls a new one missing for a moment. */
    WARN_AFTER_MS = 1000,
};

void metadata_place(struct producer *producer, struct topic *topic, struct message *message)
{
    if (topic_add(topic, message))
        return;
    struct error why;
    error_set(&why, ERROR_BAD_EVENT, "the topic has no partition %d", message->record.partition);
    delivery_refuse(producer, message, &why);
}

void metadata_note_trouble(struct topic *topic, rd_kafka_resp_err_t trouble, int64_t asked_ms)
{
    if (!topic->trouble) {
        topic->troubled_ms = asked_ms;
        topic->warned = false;
    }
    topic->trouble = trouble;
    topic->checked_ms = asked_ms;
    topic->lookup_due_ms = asked_ms + MIN(50 + (asked_ms - topic->troubled_ms) / 2, 1000);
}

static bool holds_position(const struct producer *producer, const struct topic *topic)
{
    const struct producer_transactions *transactions = producer->listener.transactions;
    return transactions && strcmp(topic->name, transactions->position_topic) == 0;
}

static void create_topic(struct producer *producer, struct topic *topic)
{
    if (clock_ms() < topic->create_due_ms)
        return;
    topic->create_due_ms = clock_ms() + CREATE_TIMEOUT_MS;
    struct topics_config config = holds_position(producer, topic)
                                      ? position_topic_config(producer->config)
                                      : producer->config->topics;
    struct topic_creation request = {&config, topic->name, CREATE_TIMEOUT_MS};
    kafka_create_topic(producer->connection.client, &request, producer->connection.events);
}

void metadata_note_creation(void *context, rd_kafka_event_t *answer)
{
    struct producer *producer = context;
    const char *name = NULL;
    struct error why;
    enum creation_result result = kafka_creation_result(answer, &name, &why);
    if (result == CREATION_DONE)
        log_info("created topic \"%s\"", name);
    else if (result == CREATION_UNANSWERED)
        log_warning("could not create a topic, retrying: %s", why.text);
    struct topic *topic = name ? g_hash_table_lookup(producer->topics, name) : NULL;
    if (!topic)
        return;
    g_free(topic->create_refusal);
    topic->create_refusal = result == CREATION_REFUSED ? g_strdup(why.text) : NULL;
    topic->create_was_answered |= result != CREATION_UNANSWERED;
    topic->lookup_due_ms = 0;
}

static void look_up(struct producer *producer, struct topic *topic)
{
    /* Brokers that create topics on demand would make this one at its look-up, and not compact it.
     */
    if (holds_position(producer, topic) && !topic->create_was_answered) {
        create_topic(producer, topic);
        topic->lookup_due_ms = topic->create_due_ms;
        return;
    }
    if (!topic->handle)
        topic->handle = rd_kafka_topic_new(producer->connection.client, topic->name, NULL);
    rd_kafka_resp_err_t trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    int count = 0;
    int64_t asked_ms = clock_ms();
    bool answered = connection_look_up(&producer->connection, topic->handle, &trouble, &count);
    bool known = topic->partition_count > 0 || (answered && !trouble && count > 0);
    topic->lookup_due_ms = clock_ms() + (known ? REFRESH_MS : 100);
    bool creates = (producer->config->topics.create || holds_position(producer, topic)) && !known &&
                   trouble == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (creates)
        create_topic(producer, topic);
    if (!answered || (creates && !topic->create_refusal)) {
        /* The topic may be there or on its way, so relay.topic_wait starts again. */
        topic->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
    } else if (!trouble && count > 0) {
        /* Only an acknowledgement shows that it may also be written to. */
        if (topic->trouble != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            topic->trouble = RD_KAFKA_RESP_ERR_NO_ERROR;
        g_clear_pointer(&topic->create_refusal, g_free);
        topic->create_due_ms = 0;
        topic_set_partitions(topic, count);
        for (GList *link; (link = g_queue_pop_head_link(&topic->unplaced));)
            metadata_place(producer, topic, link->data);
    } else if (!known && (trouble == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
                          trouble == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                          trouble == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)) {
        metadata_note_trouble(topic, trouble, asked_ms);
    }
}

static void describe(const struct topic *topic, struct error *why)
{
    bool missing = topic->trouble == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (missing && topic->create_refusal) {
        error_set(why, ERROR_BAD_EVENT, "the topic could not be created: %s",
                  topic->create_refusal);
        error_hint(why,
                   "check [topics], and that the relay's Kafka user has the Create permission");
    } else if (missing) {
        error_set(why, ERROR_BAD_EVENT, "the topic does not exist");
        error_hint(why, "create it, or set topics.create");
    } else if (topic->trouble == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
        error_set(why, ERROR_BAD_EVENT, "the topic is forbidden: authorization failed");
        error_hint(why, "give the relay's Kafka user the Write permission on it");
    } else {
        error_set(why, ERROR_BAD_EVENT, "the broker calls the topic invalid");
    }
}

/* Only a record that was already waiting at the last try is refused, as the topic may have been
 * created since. */
static void refuse_if_overdue(struct producer *producer, struct topic *topic)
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

void metadata_refresh(struct producer *producer, struct topic *topic, int *wait_ms)
{
    if (topic->trouble && topic->unplaced.head)
        refuse_if_overdue(producer, topic);
    bool waits = topic->unplaced.head != NULL;
    /* Look-ups block, so after 100 ms of them the other topics wait for the next poll. */
    if (producer->now_ms >= topic->lookup_due_ms && (waits || topic->partition_count > 0) &&
        clock_ms() - producer->now_ms < 100) {
        look_up(producer, topic);
        *wait_ms = 0;
    }
    if (waits)
        lower_wait(wait_ms, topic->lookup_due_ms, producer->now_ms);
}
