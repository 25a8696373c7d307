/* What the parts' health means for the probes. No I/O. `reports` is from health_reports(). */
#pragma once

#include "base/health.h"

/* Each appends its answer, then a line for each part, to `body`. */

/* False where a restart would help: a part's loop has not turned for `stuck_after_ms`. An outage
 * of the database or the broker is no such case. */
bool probe_alive(const GArray *reports, int64_t stuck_after_ms, GString *body);
/* False while events cannot flow. A standby is ready, or it would block a rolling update. */
bool probe_ready(const GArray *reports, int64_t stuck_after_ms, GString *body);

/* Shows the same in the metrics. */
void probe_set_gauges(const GArray *reports, int64_t stuck_after_ms);
