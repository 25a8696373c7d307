/* Runs a command's long jobs, each on a thread of its own, while the main thread takes signals. */
#pragma once

#include "cleanup/halves.h"

struct task {
    /* Returns when its work is done, or soon after a stop is requested (base/stop.h). */
    bool (*run)(const struct config *config, void *argument, struct error *err);
    void *argument;
    /* It has no end of its own, and is stopped when the others have ended. */
    bool background;
};

/* Returns once all tasks have ended. SIGTERM, SIGINT or a task's failure asks all to stop; a second
 * signal ends the process at once. `err` is the first failure. */
MUST_CHECK bool service_run(const struct config *config, const struct task *tasks, size_t count,
                            struct error *err);

/* The same for a server: it also answers on http.listen, and measures and cleans the tables of
 * `halves`, a set of enum half. */
MUST_CHECK bool service_serve(const struct config *config, unsigned halves,
                              const struct task *tasks, size_t count, struct error *err);
