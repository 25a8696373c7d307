/* Serves /metrics, /healthz and /readyz from an event loop. Answers come from memory, so no client
 * and no outage can make it, or anything else, wait. */
#pragma once

#include "config/config.h"

#include <event2/http.h>

/* Listens on http.listen; free it with evhttp_free(). Fails with ERROR_CONFIG. */
struct evhttp *http_start(struct event_base *loop, const struct config *config, struct error *err);
