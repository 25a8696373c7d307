/* The record of actions, in the log and in walpost.console_action of the pipeline's database. */
#pragma once

#include "console/route.h"

/* Records the action, runs its route, and records how that ended. */
MUST_CHECK bool actions_run(struct request *request, struct error *err);
/* For an action that goes on after its reply: its route takes request->action_number, leaves 0
 * there, and calls this at the end. `result` is a JSON object. It and `failure` may be NULL. */
void actions_note_end(struct db *db, const char *pipeline, int64_t number, const char *result,
                      const char *failure);
