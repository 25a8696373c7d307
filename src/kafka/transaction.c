/* The producer's Kafka transactions. As without them, a failed delivery ends the client. The next
 * client's start aborts the transaction, and all its records are sent again in a new one. */
#include "base/clock.h"
#include "kafka/producer_parts.h"

enum {
    CALL_TIMEOUT_MS = 500,
    SILENCE_MS = 10000,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_error_t, rd_kafka_error_destroy)

/* Returns whether the call that gave `error` can be made again. Otherwise it fills in `err`. */
static bool can_go_on(struct producer *producer, const rd_kafka_error_t *error, const char *action,
                      struct error *err)
{
    struct transaction *transaction = &producer->transaction;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    kafka_explain(code, rd_kafka_error_string(error), err);
    error_prefix(err, "could not %s", action);
    if (code == RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        error_hint(err,
                   "give the relay's Kafka user the Write permission on transactional id \"%s\"",
                   producer->listener.transactions->id);
    if (!rd_kafka_error_is_retriable(error))
        return false;
    if (clock_ms() - transaction->since_ms > SILENCE_MS && !producer->connection.probe_due_ms) {
        transaction->since_ms = clock_ms();
        error_hint(err, "check that the topic __transaction_state has its leaders and replicas");
        connection_down(&producer->connection, err);
    }
    return true;
}

/* A start fences every earlier producer of the id. A relay that has been replaced must not do that
 * to its successor, nor go on if it has done so just then. */
static bool start_client(struct producer *producer, struct error *err)
{
    const struct producer_transactions *transactions = producer->listener.transactions;
    struct transaction *transaction = &producer->transaction;
    if (transaction->state == TRANSACTION_NEW_CLIENT) {
        if (!transactions->check_owner(producer->listener.context, err))
            return false;
        transaction->state = TRANSACTION_STARTING_CLIENT;
        transaction->since_ms = clock_ms();
    }
    g_autoptr(rd_kafka_error_t) error =
        rd_kafka_init_transactions(producer->connection.client, CALL_TIMEOUT_MS);
    if (error)
        return can_go_on(producer, error, "start Kafka transactions", err);
    transaction->state = TRANSACTION_NONE;
    return transactions->check_owner(producer->listener.context, err);
}

static bool is_to_be_sent(const struct producer *producer, const GQueue *messages)
{
    return messages->head &&
           ((const struct message *)messages->head->data)->ticket <= producer->last_ticket;
}

static bool has_unplaced(const struct producer *producer)
{
    for (guint i = 0; i < producer->busy->len; i++) {
        if (is_to_be_sent(producer, &((struct topic *)producer->busy->pdata[i])->unplaced))
            return true;
    }
    return false;
}

static bool has_held(const struct producer *producer)
{
    for (guint i = 0; i < producer->busy->len; i++) {
        const GPtrArray *partitions = ((struct topic *)producer->busy->pdata[i])->partitions;
        for (guint number = 0; number < partitions->len; number++) {
            if (is_to_be_sent(producer, &((struct partition *)partitions->pdata[number])->held))
                return true;
        }
    }
    return false;
}

bool transaction_advance(struct producer *producer, int *wait_ms, struct error *err)
{
    struct transaction *transaction = &producer->transaction;
    if (transaction->state <= TRANSACTION_STARTING_CLIENT) {
        *wait_ms = 0;
        return start_client(producer, err);
    }
    /* An open transaction holds up its partitions' consumers, so it waits for missing topics first.
     */
    if (transaction->state != TRANSACTION_NONE || has_unplaced(producer) || !has_held(producer))
        return true;
    g_autoptr(rd_kafka_error_t) error = rd_kafka_begin_transaction(producer->connection.client);
    if (error)
        return can_go_on(producer, error, "begin a Kafka transaction", err);
    transaction->state = TRANSACTION_OPEN;
    return true;
}

bool transaction_may_send(struct producer *producer, struct topic *topic)
{
    struct transaction *transaction = &producer->transaction;
    if (transaction->state != TRANSACTION_OPEN)
        return false;
    if (!transaction->one_topic_at_a_time)
        return true;
    if (producer->in_flight == 0)
        transaction->topic_in_flight = topic;
    return transaction->topic_in_flight == topic;
}

/* The coordinator's refusal of a topic fails every record, and librdkafka does not say which topic
 * it was. So the next try sends one topic at a time. */
void transaction_note_failure(struct producer *producer)
{
    struct transaction *transaction = &producer->transaction;
    if (transaction->state != TRANSACTION_OPEN || producer->explained)
        return;
    /* Inside a transaction this changes nothing, and gives the reason for which it has failed. */
    g_autoptr(rd_kafka_error_t) error = rd_kafka_begin_transaction(producer->connection.client);
    if (!error || !rd_kafka_error_txn_requires_abort(error))
        return;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    kafka_explain(code, rd_kafka_error_string(error), &producer->connection.cause);
    if (code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return;
    producer->explained = true;
    if (transaction->topic_in_flight)
        metadata_note_trouble(transaction->topic_in_flight, code, producer->failed_ms);
    transaction->one_topic_at_a_time = true;
}

/* librdkafka can crash if it is destroyed amid a transaction's requests: by freeing its last error
 * twice when a record's answer arrives, or by an assertion while it registers the first partition.
 * The purge ends the former. Each refused begin takes one turn of its main thread, which registers
 * between two turns. An abort would do both, but a record that reached the broker after it could
 * leave the partition with a transaction that never ends. */
static void end_requests(rd_kafka_t *client)
{
    rd_kafka_purge(client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    for (int turn = 0; turn < 2; turn++)
        rd_kafka_error_destroy(rd_kafka_begin_transaction(client));
}

void transaction_abandon(struct producer *producer)
{
    struct transaction *transaction = &producer->transaction;
    if (transaction->state == TRANSACTION_OPEN)
        end_requests(producer->connection.client);
    for (GList *link; (link = g_queue_pop_head_link(&transaction->acknowledged));)
        g_queue_push_tail_link(&((struct message *)link->data)->partition->topic->unplaced, link);
    transaction->state = TRANSACTION_NEW_CLIENT;
    transaction->topic_in_flight = NULL;
}

enum commit_result producer_commit(struct producer *producer, struct error *err)
{
    struct transaction *transaction = &producer->transaction;
    if (transaction->state == TRANSACTION_OPEN && !producer->failed_ms &&
        producer->in_flight == 0 && !has_unplaced(producer) && !has_held(producer)) {
        transaction->state = TRANSACTION_COMMITTING;
        transaction->since_ms = clock_ms();
    }
    if (transaction->state != TRANSACTION_COMMITTING)
        return COMMIT_WAITS;
    g_autoptr(rd_kafka_error_t) error =
        rd_kafka_commit_transaction(producer->connection.client, CALL_TIMEOUT_MS);
    if (error)
        return can_go_on(producer, error, "commit a Kafka transaction", err) ? COMMIT_UNDER_WAY
                                                                             : COMMIT_FAILED;
    for (GList *link; (link = g_queue_pop_head_link(&transaction->acknowledged));)
        g_free(link->data);
    *transaction = (struct transaction){TRANSACTION_NONE};
    producer->failures = 0;
    connection_up(&producer->connection);
    return COMMIT_DONE;
}
