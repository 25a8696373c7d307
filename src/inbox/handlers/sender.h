/* Runs the http and smtp handlers on threads of its own, many calls at once. It knows nothing of
 * the database. One thread calls these functions. */
#pragma once

#include "inbox/handlers/handler.h"

struct delivery {
    const struct handler_config *handler;
    struct inbox_event event;
    /* The sender fills these. */
    struct verdict verdict;
    int64_t duration_us;
};

/* Called once for each delivery, from any of the sender's threads. It does not block. */
typedef void sender_done_fn(void *context, struct delivery *delivery);

struct sender;

/* Finds what sender_open() would refuse, with no network. Any thread may call it. */
MUST_CHECK bool sender_check(const struct config *config, struct error *err);

/* Opens every remote handler of `config`, and starts no thread before it has something to send. It
 * follows changes to their files. Fails with ERROR_CONFIG. */
struct sender *sender_open(const struct config *config, sender_done_fn *done, void *context,
                           struct error *err);
/* Cuts short what is under way, and reports each of those as a retry before it returns. */
void sender_close(struct sender *sender);

/* How many deliveries the caller may have under way for that handler. */
int sender_concurrency(const struct handler_config *handler);
/* Starts the delivery, which the caller keeps alive until it is reported. Never blocks. */
void sender_send(struct sender *sender, struct delivery *delivery);
