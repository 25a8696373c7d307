/* The parts of a pipeline, such as the relay and the clean-up, which run side by side. */
#pragma once

#include "config/config.h"

struct part {
    /* Returns when its work is done, or soon after a stop is requested (base/stop.h). */
    bool (*run)(const struct config *config, void *argument, struct error *err);
    void *argument;
    /* It has no end of its own, and is stopped when the others have ended. */
    bool background;
};

/* Runs the first part on this thread and each other on a new one, and returns once all have ended.
 * A failure asks the pipeline to stop, and so does the end of the work. `err` is the first failure.
 */
MUST_CHECK bool parts_run(const struct config *config, const struct part *parts, size_t count,
                          struct error *err);
