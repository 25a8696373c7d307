/* The consumer: a Kafka group's member that stores its partitions' records in the inbox table. */
#pragma once

#include "config/config.h"

struct consumer_options {
    bool until_idle;    /* it ends once it has stored each of its partitions up to the end */
    bool runs_handlers; /* it runs SQL handlers on the events that have nothing to wait for */
    int64_t rejected;   /* it adds the records that became dead letters */
};

/* Runs until a stop is requested. Without a database it leaves the group, and joins again when that
 * is back. */
MUST_CHECK bool consumer_serve(const struct config *config, struct consumer_options *options,
                               struct error *err);
