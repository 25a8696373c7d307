/* What `relay`, `inbox` and `run` do for one pipeline: the parts that move events, and beside them
 * the clean-up and the reading of the gauges. */
#pragma once

#include "config/config.h"
#include "replication/lsn.h"

struct work {
    bool relays, consumes, processes;
    bool samples; /* because the process serves metrics */
    /* Where the work ends by itself, the relay ends at one of the first two. The consumer and then
     * the processor end when they are idle. */
    bool until_now;
    lsn_t until_lsn;
    bool ends;
    bool fails_on_dead;
};

/* Fails with ERROR_CONFIG where the configuration lacks what those parts need. */
MUST_CHECK bool work_check(const struct config *config, const struct work *work, struct error *err);

/* A part (service/parts.h) whose argument is a struct work. */
MUST_CHECK bool work_run(const struct config *config, void *work, struct error *err);
