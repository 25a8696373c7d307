/* What every librdkafka client in walpost shares: set-up, errors and reading a record. */
#pragma once

#include "base/arena.h"
#include "config/config.h"
#include "format/record.h"

#include <librdkafka/rdkafka.h>

/* A client's configuration: `defaults` (name and value in turn, then NULL; may be NULL), then
 * [kafka]. librdkafka's log goes to the debug level, so watch its error events. */
rd_kafka_conf_t *kafka_conf_new(const struct config *config, const char *const *defaults,
                                struct error *err);

/* Takes `conf` over, also when it fails, which it does with ERROR_CONFIG. */
rd_kafka_t *kafka_client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf, struct error *err);

/* Turns an error event or callback into an ERROR_TRANSIENT with a hint. */
void kafka_explain(rd_kafka_resp_err_t code, const char *reason, struct error *err);

/* A view of a consumed message. */
struct record kafka_record_of(const rd_kafka_message_t *message, struct arena *arena);
