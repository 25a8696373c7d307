/* How each part of a pipeline is doing, for the log and the probes. An outage is logged at its
 * start, now and then while it lasts, and at its end. Any thread may call these. */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum health_state {
    HEALTH_STARTING,
    HEALTH_UP,
    HEALTH_STANDBY,
    HEALTH_DOWN,
};

struct health;

/* The part of that name, such as "relay" or "kafka". It belongs to the calling thread's pipeline.
 */
struct health *health_get(const char *name);

void health_up(struct health *health);
void health_standby(struct health *health);
void health_down(struct health *health, const struct error *cause);
/* Says that the part's loop is turning. Once a part has beaten, a long silence means it is stuck.
 */
void health_beat(struct health *health);
/* Says that the part has finished or is not in use, so that probes leave it out. */
void health_retire(struct health *health);

/* Says that the whole pipeline has stopped for this cause, which replaces its parts. Logs nothing.
 */
void health_fail(const struct error *cause);

struct health_report {
    const char *name;
    enum health_state state;
    int64_t silent_ms; /* since the last beat; 0 for a part that never beat */
    char cause[256];   /* while it is down */
};

/* A new array of struct health_report, for the calling thread's pipeline. */
GArray *health_reports(void);
