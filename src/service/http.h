/* Serves /metrics, /healthz and /readyz from an event loop. Answers come from memory, so no client
 * and no outage can make it, or anything else, wait. */
#pragma once

#include "config/config.h"

#include <event2/event.h>

struct http_server;

/* Listens on http.listen; `pipelines` is an array of struct pipeline. Fails with ERROR_CONFIG. */
struct http_server *http_start(struct event_base *loop, const struct http_config *config,
                               const GPtrArray *pipelines, struct error *err);
void http_stop(struct http_server *server);
