/* Retention: deletes rows that are done with and old enough, never a pending, failed or dead one.
 */
#pragma once

#include "config/config.h"

/* Which tables a process or a command is concerned with; a set of bits. */
enum side {
    SIDE_OUTBOX = 1,
    SIDE_INBOX = 2,
};

/* The tables that `walpost init` sets up for this configuration. */
unsigned sides_of(const struct config *config);

/* Cleans one table once, until done or asked to stop. Appends a sentence on what it did to
 * `outcome`. */
MUST_CHECK bool cleanup_table(const struct config *config, enum side side, GString *outcome,
                              struct error *err);

/* A background task that cleans one table whenever cleanup.cron is due. `side` points to an
 * enum side. A run that fails is logged and never ends the process. */
bool cleanup_on_schedule(const struct config *config, void *side, struct error *err);
