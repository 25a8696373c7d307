/* The headers that outbox.headers and outbox.headers_column give an event. No I/O. One thread at a
 * time. */
#pragma once

#include "outbox/outbox.h"
#include "outbox/row_template.h"

struct headers;

/* Borrows `outbox`. Fails with ERROR_CONFIG. */
struct headers *headers_new(const struct outbox *outbox, struct error *err);
void headers_free(struct headers *self);
GUARD_DEFINE(headers, headers_free)

/* Sets the event's headers, which last until the next call. Where the event has no type, a member
 * `type` of the headers column gives it one. Fails with ERROR_BAD_EVENT. */
MUST_CHECK bool headers_gather(struct headers *self, const struct row_view *view,
                               struct event *event, struct error *err);
