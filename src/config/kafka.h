/* [kafka]: librdkafka's own properties, less those that would break a promise. */
#pragma once

#include "config/option.h"

#include <librdkafka/rdkafka.h>

extern const struct section kafka_section;

/* Sets the user's properties on `conf`. Fails with ERROR_CONFIG. */
MUST_CHECK bool kafka_config_apply(const struct config *config, rd_kafka_conf_t *conf,
                                   struct error *err);

/* Where the tokens of a SASL OAUTHBEARER login come from, if walpost gets them. Its texts are the
 * configuration's, and NULL where they are not set. */
struct kafka_login {
    bool uses_aws;
    const char *aws_region, *servers;
    const char *token, *token_command;
    const char *url, *client_id, *client_secret, *scope; /* of sasl.oauthbearer.method = oidc */
    const char *ca_location, *ca_pem;                    /* for that URL */
    const char *extensions;
};

struct kafka_login kafka_login_of(const struct config *config);

static inline bool kafka_login_has_source(const struct kafka_login *login)
{
    return login->uses_aws || login->token || login->token_command || login->url;
}
