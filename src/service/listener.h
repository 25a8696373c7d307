/* An HTTP server on an event loop, with limits on what a client may send and on how long it may be
 * silent. */
#pragma once

#include "base/error.h"

#include <event2/event.h>
#include <event2/http.h>

struct listener_plan {
    const char *address; /* host:port, which has passed listen_check() */
    const char *flag;    /* the flag that chooses another address, for a hint */
    size_t most_body_bytes;
    void (*on_request)(struct evhttp_request *request, void *context);
    void *context;
};

/* Fails with ERROR_CONFIG. End it with evhttp_free(). */
struct evhttp *listener_open(struct event_base *loop, const struct listener_plan *plan,
                             struct error *err);

void listener_reply(struct evhttp_request *request, int status, const char *content_type,
                    const void *body, size_t size);
