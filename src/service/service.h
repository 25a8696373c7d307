/* Runs the long jobs of a command that has one pipeline, while the main thread takes signals. */
#pragma once

#include "service/tasks.h"
#include "service/work.h"

/* Returns once all tasks have ended. SIGTERM, SIGINT or a task's failure asks all to stop; a second
 * signal ends the process at once. `err` is the first failure. */
MUST_CHECK bool service_run(const struct config *config, const struct task *tasks, size_t count,
                            struct error *err);

/* The same for `relay` and `inbox`, which also answer on http.listen. */
MUST_CHECK bool service_serve(const struct config *config, struct work work, struct error *err);
