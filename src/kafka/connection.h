/* One idempotent librdkafka producer, and whether its brokers answer, which it reports as the
 * health of "kafka". One thread at a time. */
#pragma once

#include "base/health.h"
#include "kafka/client.h"

/* Starts as {.config = config, .fd = an eventfd}, and may be opened again after connection_close().
 */
struct connection {
    const struct config *config;
    const char *transactional_id; /* may be NULL */
    int fd;                       /* readable when connection_serve() has work */
    int batch_shrink;             /* how many times batch.size is halved at the next opening */
    size_t batch_bytes;           /* the client's batch.size */
    int64_t revision;             /* of the files of [kafka] that the client was made with */
    rd_kafka_t *client;
    struct token_renewal *renewal;
    rd_kafka_queue_t *events;
    struct health *health;
    bool is_up;
    bool broken;        /* a fatal error: the client must be replaced */
    struct error cause; /* the last trouble that librdkafka named */
    int64_t probe_due_ms;
    int64_t quiet_until_ms; /* after a look-up that got no answer */
};

/* Fails as kafka_client_new() does. */
MUST_CHECK bool connection_open(struct connection *connection, struct error *err);
/* Abandons what is under way. Topic handles must have been destroyed. */
void connection_close(struct connection *connection);

struct connection_listener {
    void (*delivered)(void *context, const rd_kafka_message_t *report);
    /* The answer to a kafka_create_topic() on the queue `events`. */
    void (*created)(void *context, rd_kafka_event_t *answer);
    void *context;
};

/* Tells the listener of all that has arrived. */
void connection_serve(struct connection *connection, const struct connection_listener *listener);

/* Asks the brokers about a topic, which may block for two seconds. False means no answer, or that
 * it is too soon after one that got none. */
bool connection_look_up(struct connection *connection, rd_kafka_topic_t *topic,
                        rd_kafka_resp_err_t *trouble, int *partition_count);

/* Finds out whether the brokers answer, where that is in doubt. It may block as a look-up does. */
void connection_probe(struct connection *connection, int64_t now_ms);
void connection_up(struct connection *connection);
void connection_down(struct connection *connection, const struct error *cause);
