/* Retention: deletes rows that are done with and old enough, never a pending, failed or dead one.
 */
#pragma once

#include "base/metrics.h"
#include "cleanup/halves.h"
#include "outbox/outbox.h"

/* Whether that outbox's rows can be told to be sent and old. */
bool cleanup_deletes_from(const struct outbox *outbox);

/* Cleans the outboxes or the inbox once, until done or asked to stop. It goes on past rows and
 * tables that cannot be cleaned, and fails afterwards. `outcome` starts empty, and gets a sentence
 * on what was done, which a failure may have too. */
MUST_CHECK bool cleanup_table(const struct config *config, enum half half, GString *outcome,
                              struct error *err);

/* The counter that cleanup_table() adds to. */
struct metric *cleanup_deleted_metric(enum half half);

/* A background task that cleans one table whenever cleanup.cron is due. `half` points to an
 * enum half. A run that fails is logged and never ends the process. */
bool cleanup_on_schedule(const struct config *config, void *half, struct error *err);
