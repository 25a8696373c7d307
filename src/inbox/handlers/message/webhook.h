/* Builds the signed request of an http handler. No I/O and no clock. */
#pragma once

#include "base/guard.h"
#include "config/handler.h"
#include "inbox/handlers/message/fields.h"

/* The handler's templates and keys. It never changes, so any thread may use it. */
struct webhook;

/* Fails with ERROR_CONFIG, naming the option. */
struct webhook *webhook_new(const struct handler_config *config, struct error *err);
void webhook_free(struct webhook *webhook);
GUARD_DEFINE(webhook, webhook_free)

struct webhook_request {
    GString *url;
    GPtrArray *headers; /* of "Name: value", or "Name;" for an empty one, as libcurl takes them */
    GString *body;
};

/* Fails with ERROR_BAD_EVENT. */
struct webhook_request *webhook_build(const struct webhook *webhook, struct fields *fields,
                                      int64_t now_unix_s, struct error *err);
void webhook_request_free(struct webhook_request *request);
GUARD_DEFINE(webhook_request, webhook_request_free)
