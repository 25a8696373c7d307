/* One idempotent librdkafka producer, and whether its brokers answer, which it reports as the
 * health of "kafka". One thread at a time. */
#pragma once

#include "base/health.h"
#include "kafka/client.h"

/* Starts as {.config = config, .fd = an eventfd}, and may be opened again after link_close(). */
struct link {
    const struct config *config;
    int fd;             /* readable when link_serve() has work */
    int batch_shrink;   /* how many times batch.size is halved at the next opening */
    size_t batch_bytes; /* the client's batch.size */
    rd_kafka_t *client;
    rd_kafka_queue_t *events;
    struct health *health;
    bool is_up;
    bool broken;        /* a fatal error: the client must be replaced */
    struct error cause; /* the last trouble that librdkafka named */
    int64_t probe_due_ms;
    int64_t quiet_until_ms; /* after a look-up that got no answer */
};

/* Fails with ERROR_CONFIG. */
MUST_CHECK bool link_open(struct link *link, struct error *err);
/* Abandons what is under way. Topic handles must have been destroyed. */
void link_close(struct link *link);

/* Calls `report` for each delivery report that has arrived. */
void link_serve(struct link *link, void (*report)(void *context, const rd_kafka_message_t *),
                void *context);

/* Asks the brokers about a topic, which may block for two seconds. False means no answer, or that
 * it is too soon after one that got none. */
bool link_look_up(struct link *link, rd_kafka_topic_t *topic, rd_kafka_resp_err_t *trouble,
                  int *partition_count);

/* Finds out whether the brokers answer, where that is in doubt. It may block as a look-up does. */
void link_probe(struct link *link, int64_t now_ms);
void link_up(struct link *link);
void link_down(struct link *link, const struct error *cause);
