/* One delivery on its way through the sender. It belongs to one thread at a time. */
#pragma once

#include "inbox/handlers/endpoint.h"
#include "inbox/handlers/sender.h"

#include <stdatomic.h>

/* What the sender's threads share. */
struct attempt_listener {
    sender_done_fn *done;
    void *context;
    atomic_bool closing;
};

struct attempt {
    struct attempt_listener *listener;
    struct delivery *delivery;
    struct endpoint *endpoint;
    int64_t started_us, deadline_us;
    struct transfer transfer;
    void *call;  /* the kind's, from attempt_prepare() to attempt_release() */
    char *token; /* the OAuth token that it was sent with, unless that was asked for just before */
};

struct attempt *attempt_new(struct attempt_listener *listener, struct endpoint *endpoint,
                            struct delivery *delivery);

/* Puts the event's message into `easy`, a handle that is new or reset. False means that the event
 * yields none, and the verdict says so. */
bool attempt_prepare(struct attempt *attempt, CURL *easy);
/* Gives the verdict on a transfer that has ended. CURLE_ABORTED_BY_CALLBACK stands for a stop or
 * the deadline. */
void attempt_judge(struct attempt *attempt, CURLcode result);
/* Frees the message, once the handle is reset or gone. The attempt may then be prepared again. */
void attempt_release(struct attempt *attempt);

/* Reports the verdict, and frees the attempt. */
void attempt_finish(struct attempt *attempt);
