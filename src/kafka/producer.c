#include "base/backoff.h"
#include "base/clock.h"
#include "config/rotation.h"
#include "kafka/producer_parts.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* How long a failed client gets to report on its other records, which saves repeating them. */
    LAST_REPORTS_MS = 5000,
    SILENCE_MS = 10000,
    UNUSED_TOPIC_MS = 300000,
};

static const struct backoff replacements = {.first_ms = 20, .most_ms = 3000};

struct producer *producer_new(const struct config *config, struct producer_listener listener,
                              struct error *err)
{
    struct producer *producer = g_new(struct producer, 1);
    *producer = (struct producer){
        .config = config,
        .listener = listener,
        .connection = {.config = config, .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
        .topics = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)topic_free),
        .busy = g_ptr_array_new(),
        .last_ticket = UINT64_MAX,
    };
    if (listener.transactions)
        producer->connection.transactional_id = listener.transactions->id;
    if (connection_open(&producer->connection, err))
        return producer;
    producer_free(producer);
    return NULL;
}

/* librdkafka reads the records' memory until it is destroyed, and wants its topics gone before. */
static void close_client(struct producer *producer)
{
    transaction_abandon(producer);
    GHashTableIter each;
    g_hash_table_iter_init(&each, producer->topics);
    g_ptr_array_set_size(producer->busy, 0);
    for (struct topic *topic; g_hash_table_iter_next(&each, NULL, (void **)&topic);) {
        topic_reset(topic);
        topic->lookup_due_ms =
            topic->trouble ? MIN(topic->lookup_due_ms, producer->now_ms + 1000) : 0;
        topic->busy = topic->unplaced.head != NULL;
        if (topic->busy)
            g_ptr_array_add(producer->busy, topic);
    }
    connection_close(&producer->connection);
    producer->in_flight = 0;
}

void producer_free(struct producer *producer)
{
    close_client(producer);
    health_retire(health_get("kafka"));
    g_hash_table_unref(producer->topics);
    g_ptr_array_unref(producer->busy);
    close(producer->connection.fd);
    g_free(producer);
}

int producer_fd(const struct producer *producer)
{
    return producer->connection.fd;
}

static struct topic *find_topic(struct producer *producer, struct slice name)
{
    if (producer->last && slice_is(name, producer->last->name))
        return producer->last;
    if (!topic_name_is_legal(name))
        return NULL;
    char key[256];
    *(char *)mempcpy(key, name.data, name.size) = '\0';
    producer->last = g_hash_table_lookup(producer->topics, key);
    if (!producer->last) {
        producer->last = topic_new(name);
        g_hash_table_insert(producer->topics, producer->last->name, producer->last);
    }
    return producer->last;
}

void producer_send(struct producer *producer, uint64_t ticket, const struct record *record,
                   bool live)
{
    producer_send_message(producer, ticket, message_new(record, false), live);
}

void producer_send_message(struct producer *producer, uint64_t ticket, struct message *message,
                           bool live)
{
    message->ticket = ticket;
    message->live = live;
    message->queued_ms = clock_ms();
    struct topic *topic = find_topic(producer, message->record.topic);
    if (!topic) {
        struct error why;
        error_set(&why, ERROR_BAD_EVENT,
                  "invalid topic name: it must be 1 to 249 letters, digits, . _ or -");
        delivery_refuse(producer, message, &why);
        return;
    }
    topic->used_ms = message->queued_ms;
    if (!topic->busy)
        g_ptr_array_add(producer->busy, topic);
    topic->busy = true;
    metadata_place(producer, topic, message);
}

static bool replace_client(struct producer *producer, int *wait_ms, struct error *err)
{
    struct connection *connection = &producer->connection;
    rd_kafka_purge(connection->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING);
    if (producer->in_flight > 0 && producer->now_ms - producer->failed_ms < LAST_REPORTS_MS) {
        *wait_ms = MIN(*wait_ms, 50);
        return true;
    }
    transaction_note_failure(producer);
    if (!producer->explained) {
        producer->resume_ms =
            producer->now_ms +
            backoff_delay_ms(replacements, ++producer->failures, g_random_double());
        connection_down(connection, &connection->cause);
    }
    if (producer->batch_too_large && connection->batch_bytes > 1)
        connection->batch_shrink++;
    close_client(producer);
    producer->failed_ms = 0;
    producer->explained = producer->batch_too_large = false;
    *wait_ms = 0;
    return connection_open(connection, err);
}

/* librdkafka reads passwords and certificates only when a client is made. The old client first gets
 * time to report on what it has sent, so that a rotation repeats nothing. */
static bool renew_login(struct producer *producer, int *wait_ms, struct error *err)
{
    if (producer->in_flight > 0 && producer->now_ms - producer->progress_ms < LAST_REPORTS_MS) {
        *wait_ms = MIN(*wait_ms, 50);
        return true;
    }
    close_client(producer);
    *wait_ms = 0;
    return connection_open(&producer->connection, err);
}

static void send_what_is_due(struct producer *producer, int *wait_ms)
{
    /* A transaction's records come all at once, so none waits for others. */
    bool in_transactions = producer->listener.transactions != NULL;
    bool idle = producer->in_flight == 0 || in_transactions;
    for (guint i = 0; i < producer->busy->len && !producer->failed_ms;) {
        struct topic *topic = producer->busy->pdata[i];
        topic->busy = topic->unplaced.head != NULL;
        for (guint number = 0; number < topic->partitions->len; number++) {
            struct partition *partition = topic->partitions->pdata[number];
            if (partition->held.head && (!in_transactions || transaction_may_send(producer, topic)))
                delivery_release(producer, partition, idle, wait_ms);
            topic->busy |= partition->held.head != NULL;
        }
        metadata_refresh(producer, topic, wait_ms);
        if (topic->busy)
            i++;
        else
            g_ptr_array_remove_index_fast(producer->busy, i);
    }
}

/* Records in flight are retried inside librdkafka for ever, with no word of it. */
static void notice_silence(struct producer *producer)
{
    if (producer->in_flight == 0 || producer->now_ms - producer->progress_ms < SILENCE_MS)
        return;
    producer->progress_ms = producer->now_ms;
    struct error cause;
    error_set(&cause, ERROR_TRANSIENT, "the brokers acknowledge nothing");
    error_hint(&cause, "`walpost doctor` checks the partitions' leaders and in-sync replicas");
    if (!producer->connection.probe_due_ms)
        connection_down(&producer->connection, &cause);
}

static gboolean is_unused(void *name G_GNUC_UNUSED, void *value, void *now_ms)
{
    const struct topic *topic = value;
    return !topic->busy && *(int64_t *)now_ms - topic->used_ms > UNUSED_TOPIC_MS &&
           topic_is_empty(topic);
}

bool producer_poll(struct producer *producer, int *wait_ms, struct error *err)
{
    producer->now_ms = clock_ms();
    connection_serve(&producer->connection, &(struct connection_listener){
                                                delivery_report, metadata_note_creation, producer});
    /* A new client would send again what may have been committed. */
    if (producer->transaction.state == TRANSACTION_COMMITTING) {
        connection_probe(&producer->connection, producer->now_ms);
        return true;
    }
    bool is_starting =
        producer->listener.transactions && producer->transaction.state < TRANSACTION_NONE;
    if (producer->connection.broken && !producer->failed_ms && !is_starting)
        producer->failed_ms = producer->now_ms;
    if (producer->failed_ms)
        return replace_client(producer, wait_ms, err);
    if (producer->now_ms < producer->resume_ms) {
        lower_wait(wait_ms, producer->resume_ms, producer->now_ms);
        return true;
    }
    if (config_revision(producer->config, "kafka") != producer->connection.revision)
        return renew_login(producer, wait_ms, err);
    if (producer->listener.transactions && !transaction_advance(producer, wait_ms, err))
        return false;
    if (!is_starting)
        send_what_is_due(producer, wait_ms);
    connection_probe(&producer->connection, producer->now_ms);
    notice_silence(producer);
    if (producer->now_ms - producer->swept_ms > UNUSED_TOPIC_MS &&
        producer->transaction.state != TRANSACTION_OPEN) {
        producer->swept_ms = producer->now_ms;
        producer->last = NULL;
        g_hash_table_foreach_remove(producer->topics, is_unused, &producer->now_ms);
    }
    return true;
}
