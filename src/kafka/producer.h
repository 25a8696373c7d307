/* Publishes records in order within each partition, through outages of any length, and tells the
 * records that can never be published from their neighbours. One thread at a time.
 *
 * It keeps each record until it is acknowledged. Any failed delivery ends the librdkafka client:
 * a new one sends what is left again, in order. */
#pragma once

#include "config/config.h"
#include "format/record.h"

/* With these, records are sent in Kafka transactions. One begins with its first record. */
struct producer_transactions {
    const char *id;
    const char *position_topic; /* is created where it is missing */
    /* Called before and after a new client fences the others of that id. */
    bool (*check_owner)(void *context, struct error *err);
};

struct producer_listener {
    /* Called once for each record, in any order. `refusal` is NULL once it is safely stored, or
     * says why it never can be. */
    void (*done)(void *context, uint64_t ticket, const struct error *refusal);
    void *context;
    bool stops_at_refusal; /* sends nothing with a later ticket from then on */
    /* May be NULL. With transactions, done() is called only for refusals. */
    const struct producer_transactions *transactions;
};

struct producer;

/* Fails with ERROR_CONFIG. */
struct producer *producer_new(const struct config *config, struct producer_listener listener,
                              struct error *err);
void producer_free(struct producer *producer);

/* Copies the record. Tickets rise. The caller bounds how many are under way. */
void producer_send(struct producer *producer, uint64_t ticket, const struct record *record,
                   bool live);

/* The same for a copy from message_new(), which it takes over. */
struct message;
void producer_send_message(struct producer *producer, uint64_t ticket, struct message *message,
                           bool live);

/* Does what is due, and lowers `*wait_ms` to when more will be. It blocks while it asks the brokers
 * about a topic, for two seconds at most. Call it after each burst of producer_send(), and when
 * producer_fd() is readable. */
MUST_CHECK bool producer_poll(struct producer *producer, int *wait_ms, struct error *err);
int producer_fd(const struct producer *producer);

enum commit_result {
    COMMIT_WAITS,     /* there is no transaction, or not all its records are acknowledged */
    COMMIT_UNDER_WAY, /* call again, and send nothing meanwhile */
    COMMIT_DONE,      /* each record that was not refused is stored */
    COMMIT_FAILED,    /* it may have happened or not, and the producer can only be freed */
};

/* Commits the transaction if that is possible now. It blocks for half a second at most. */
MUST_CHECK enum commit_result producer_commit(struct producer *producer, struct error *err);
