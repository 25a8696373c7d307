/* The processor: runs the handlers on the inbox's pending rows. See README.md in src/inbox. */
#pragma once

#include "config/config.h"

#include <stdatomic.h>

struct processor_options {
    /* Once this is true, which any thread may make it, the processor ends as soon as nothing is due
     * or under way. Retries more than inbox.poll_interval away stay pending. */
    atomic_bool until_idle;
    atomic_long died; /* a result: how many events have died in this run */
};

/* Fails with ERROR_CONFIG where no handler is configured, or a remote one cannot work. */
MUST_CHECK bool processor_check(const struct config *config, struct error *err);

/* A part (service/parts.h) whose argument is a struct processor_options. With relay.sink =
 * handlers it also settles the outbox rows. */
MUST_CHECK bool processor_run(const struct config *config, void *options, struct error *err);
