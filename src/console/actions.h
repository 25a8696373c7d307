/* The record of actions, in the log and in walpost.console_action of the pipeline's database. */
#pragma once

#include "console/route.h"

/* Records the action, runs its route, and records how that ended. */
MUST_CHECK bool actions_run(struct request *request, struct error *err);
