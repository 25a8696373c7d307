/* Keeps a client supplied with OAUTHBEARER tokens, from a thread of its own. While it has none that
 * is valid, the client reports an authentication error with the cause. */
#pragma once

#include "config/config.h"

#include <librdkafka/rdkafka.h>

struct token_renewal;

/* NULL where [kafka] names no source of tokens. */
struct token_renewal *token_renewal_start(const struct config *config, rd_kafka_t *client);
/* Call it before the client is destroyed. It also takes NULL. */
void token_renewal_stop(struct token_renewal *renewal);
