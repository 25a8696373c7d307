/* Runs the work of a command that has one pipeline, while the main thread takes signals. */
#pragma once

#include "service/parts.h"
#include "service/work.h"

/* Returns once the part has ended. SIGTERM or SIGINT asks it to stop; a second signal ends the
 * process at once. */
MUST_CHECK bool service_run_part(const struct config *config, struct part part, struct error *err);

/* The same for `relay` and `inbox`, which also answer on http.listen. */
MUST_CHECK bool service_serve(const struct config *config, struct work work, struct error *err);
