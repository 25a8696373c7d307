/* Runs the http and smtp handlers on threads of its own, many calls at once. It knows nothing of
 * the database. One thread calls these functions. */
#pragma once

#include "inbox/handler.h"

struct delivery {
    const struct handler_config *handler;
    struct inbox_event event;
    /* The courier fills these. */
    struct verdict verdict;
    int64_t duration_us;
};

/* Called once for each delivery, from any of the courier's threads. It does not block. */
typedef void courier_done_fn(void *context, struct delivery *delivery);

struct courier;

/* Finds what courier_open() would refuse, with no network. Any thread may call it. */
MUST_CHECK bool courier_check(const struct config *config, struct error *err);

/* Opens every handler of `config` that is not of kind sql. Fails with ERROR_CONFIG. */
struct courier *courier_open(const struct config *config, courier_done_fn *done, void *context,
                             struct error *err);
/* Cuts short what is under way, and reports each of those as a retry before it returns. */
void courier_close(struct courier *courier);

/* How many deliveries the caller may have under way for that handler. */
int courier_concurrency(const struct handler_config *handler);
/* Starts the delivery, which the caller keeps alive until it is reported. Never blocks. */
void courier_send(struct courier *courier, struct delivery *delivery);
