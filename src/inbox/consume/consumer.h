/* The consumer: a Kafka group's member that stores its partitions' records in the inbox table. */
#pragma once

#include "config/config.h"

/* Runs until a stop is requested, or with `until_idle` until it has stored each of its partitions
 * up to the end. Without a database it leaves the group, and joins again when that is back. */
MUST_CHECK bool consumer_run(const struct config *config, bool until_idle, struct error *err);
