/* The producer's records for one topic, from being handed over until they are acknowledged, and
 * what it knows of that topic. No I/O and no clock. */
#pragma once

#include "format/record.h"

#include <glib.h>
#include <librdkafka/rdkafka.h>

/* A copy of a record, in one allocation. It is in one queue at a time, by `link`. */
struct message {
    GList link;
    uint64_t ticket;
    struct partition *partition;
    int64_t queued_ms;
    size_t bytes;
    bool live;       /* as in struct origin */
    bool send_alone; /* its batch was refused, and it may be the cause */
    struct record record;
    struct header headers[];
};

/* With `borrows_value`, the value is not copied, and must outlast the message. */
struct message *message_new(const struct record *record, bool borrows_value);

struct partition {
    struct topic *topic;
    int32_t number;
    GQueue held; /* not yet given to librdkafka */
    GQueue sent;
    size_t held_bytes;
    bool alone; /* `sent` is one message, and none may follow it yet */
    int64_t sent_ms, acked_ms;
};

struct topic {
    char *name;
    rd_kafka_topic_t *handle; /* NULL until the first look-up */
    GQueue unplaced;          /* while the number of partitions is unknown */
    int partition_count;      /* 0 is unknown */
    GPtrArray *partitions;
    unsigned keyless_turn;
    int64_t used_ms, lookup_due_ms;
    bool busy; /* it is among the producer's topics that have something to send */
    /* The brokers have called it missing or forbidden at each try between these two times. */
    rd_kafka_resp_err_t trouble;
    int64_t troubled_ms, checked_ms;
    bool warned;
    /* With topics.create: when it may be asked for again, and why the brokers refused, or NULL. */
    int64_t create_due_ms;
    char *create_refusal;
    bool create_was_answered;
};

bool topic_name_is_legal(struct slice name);
struct topic *topic_new(struct slice name);
/* With its messages. */
void topic_free(struct topic *topic);

/* Queues the message on its partition, by murmur2 of its key as Java clients do, or among the
 * unplaced. False means that it names a partition which the topic lacks. */
bool topic_add(struct topic *topic, struct message *message);
void topic_set_partitions(struct topic *topic, int count);
/* Makes every message unplaced again, in ticket order, and forgets what belongs to a client. */
void topic_reset(struct topic *topic);
bool topic_is_empty(const struct topic *topic);
