/* The token of a SASL OAUTHBEARER login, from the source that [kafka] names. Any thread may call
 * it. */
#pragma once

#include "config/kafka.h"

#include <stdatomic.h>

struct kafka_token {
    char *value;                  /* the caller frees it */
    int64_t renew_ms, expires_ms; /* since 1970 */
};

/* It may block for some seconds, or until `*cancel` is true. */
MUST_CHECK bool login_kafka_token(const struct kafka_login *login, const atomic_bool *cancel,
                                  struct kafka_token *token, struct error *err);
