/* What every librdkafka client in walpost shares: set-up, errors and reading a record. */
#pragma once

#include "base/arena.h"
#include "config/config.h"
#include "format/record.h"
#include "kafka/token_renewal.h"

#include <librdkafka/rdkafka.h>

/* A client's configuration: `defaults` (name and value in turn, then NULL; may be NULL), then
 * [kafka], with its files as they are now. librdkafka's log goes to the debug level, so watch its
 * error events. Log lines wait in the main queue, so that they are written by a thread of the
 * client's pipeline. */
rd_kafka_conf_t *kafka_conf_new(const struct config *config, const char *const *defaults,
                                struct error *err);

/* Takes `conf` over, also when it fails. That is an ERROR_CONFIG, or an ERROR_TRANSIENT once a file
 * of [kafka] has changed, because a certificate and its key are not replaced at the same moment.
 * `renewal` must be stopped before the client is destroyed. */
rd_kafka_t *kafka_client_new(const struct config *config, rd_kafka_type_t type,
                             rd_kafka_conf_t *conf, struct token_renewal **renewal,
                             struct error *err);

/* Destroys a consumer without leaving its group, and waits for that only briefly. No callback runs
 * afterwards. */
void kafka_consumer_destroy(rd_kafka_t *client, struct token_renewal *renewal);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_event_t, rd_kafka_event_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_message_t, rd_kafka_message_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_topic_partition_list_t,
                              rd_kafka_topic_partition_list_destroy)

/* Turns an error event or callback into an ERROR_TRANSIENT with a hint. */
void kafka_explain(rd_kafka_resp_err_t code, const char *reason, struct error *err);

/* A view of a consumed message. */
struct record kafka_record_of(const rd_kafka_message_t *message, struct arena *arena);
