/* Retention: deletes rows that are done with and old enough, never a pending, failed or dead one.
 */
#pragma once

#include "base/metrics.h"
#include "cleanup/halves.h"

/* Cleans one table once, until done or asked to stop. Appends a sentence on what it did to
 * `outcome`. */
MUST_CHECK bool cleanup_table(const struct config *config, enum half half, GString *outcome,
                              struct error *err);

/* The counter that cleanup_table() adds to. */
struct metric *cleanup_deleted_metric(enum half half);

/* A background task that cleans one table whenever cleanup.cron is due. `half` points to an
 * enum half. A run that fails is logged and never ends the process. */
bool cleanup_on_schedule(const struct config *config, void *half, struct error *err);
