/* Chooses the topic as Kafka Connect's RegexRouter does. */
#pragma once

#include "format/format.h"

struct route;

/* Fails with ERROR_CONFIG on a malformed route_regex, route_replacement or rename_topics. */
struct route *route_new(const struct debezium_config *config, struct error *err);
void route_free(struct route *route);
GUARD_DEFINE(route, route_free)

/* The topic for the route column's `value`, which is not NULL. It lasts until the next call. */
struct slice route_topic(struct route *route, struct slice value);
