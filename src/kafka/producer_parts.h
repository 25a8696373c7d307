/* The producer's inside, shared by producer.c and the files that it hands work to. */
#pragma once

#include "kafka/connection.h"
#include "kafka/producer.h"
#include "kafka/topic.h"

struct transaction {
    enum {
        TRANSACTION_NEW_CLIENT,
        TRANSACTION_STARTING_CLIENT,
        TRANSACTION_NONE,
        TRANSACTION_OPEN,
        TRANSACTION_COMMITTING,
    } state;
    int64_t since_ms;    /* of a wait for the coordinator */
    GQueue acknowledged; /* messages, which are kept until the commit */
    bool one_topic_at_a_time;
    struct topic *topic_in_flight;
};

struct producer {
    const struct config *config;
    struct producer_listener listener;
    struct connection connection;
    GHashTable *topics; /* by name */
    struct topic *last; /* the last one sent to */
    GPtrArray *busy;    /* those with records that are held or unplaced */
    int64_t now_ms, swept_ms;
    uint64_t last_ticket; /* none after it may be sent */
    size_t in_flight;
    int64_t progress_ms; /* the last acknowledgement, or the first record sent after it */

    /* Since a delivery failed; 0 while the client is sound. */
    int64_t failed_ms;
    bool explained; /* by a record or a topic, so that it is no outage */
    bool batch_too_large;
    int64_t failures; /* unexplained, in a row */
    int64_t resume_ms;

    struct transaction transaction; /* unused without listener.transactions */
};

static inline void lower_wait(int *wait_ms, int64_t until_ms, int64_t now_ms)
{
    *wait_ms = (int)CLAMP(until_ms - now_ms, 0, *wait_ms);
}

/* delivery.c: to librdkafka and back. */

/* Sends what is due of the partition's held records. `idle` says that nothing was in flight. */
void delivery_release(struct producer *producer, struct partition *partition, bool idle,
                      int *wait_ms);
/* `context` is the producer. */
void delivery_report(void *context, const rd_kafka_message_t *report);
/* Ends a message that is in no queue. */
void delivery_refuse(struct producer *producer, struct message *message, const struct error *why);

/* metadata.c: which topics exist, and with how many partitions. */

void metadata_place(struct producer *producer, struct topic *topic, struct message *message);
/* Looks the topic up if that is due, and places or refuses the records that waited for it. */
void metadata_refresh(struct producer *producer, struct topic *topic, int *wait_ms);
/* Takes the answer to a request to create a topic. `context` is the producer. */
void metadata_note_creation(void *context, rd_kafka_event_t *answer);
/* Notes that a request made at `asked_ms` found the topic missing or forbidden. */
void metadata_note_trouble(struct topic *topic, rd_kafka_resp_err_t trouble, int64_t asked_ms);

/* transaction.c: only for a producer with transactions. */

/* Starts a new client's transactions, and begins one when its records can go. */
MUST_CHECK bool transaction_advance(struct producer *producer, int *wait_ms, struct error *err);
bool transaction_may_send(struct producer *producer, struct topic *topic);
/* Looks for the reason of a failed delivery, before the client is closed. */
void transaction_note_failure(struct producer *producer);
/* Readies the client to be closed, and puts the acknowledged messages back among the unplaced. */
void transaction_abandon(struct producer *producer);
