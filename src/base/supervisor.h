/* The one way to restart. Nothing reconnects itself: a session opens its connections, works, and
 * closes them; after a transient error the supervisor backs off and runs a new one. */
#pragma once

#include "base/error.h"
#include "base/health.h"

/* Calls health_up() once it works and health_beat() as its loop turns. Returns true when its work
 * is done or a stop was requested. */
typedef bool session_fn(void *context, struct health *health, struct error *err);

/* Runs sessions until one returns true, one fails with an error that is not transient, or a stop
 * is requested. `name` names the part in logs and probes. */
MUST_CHECK bool supervise(const char *name, session_fn *session, void *context, struct error *err);
