/* [kafka]: librdkafka's own properties, less those that would break a promise. */
#pragma once

#include "config/option.h"

#include <librdkafka/rdkafka.h>

extern const struct section kafka_section;

/* Sets the user's properties on `conf`. Fails with ERROR_CONFIG. */
MUST_CHECK bool kafka_config_apply(const struct config *config, rd_kafka_conf_t *conf,
                                   struct error *err);
