/* The table that `walpost init` makes where the outbox does not exist yet. No I/O. */
#pragma once

#include "config/config.h"

/* Appends the statement that makes `table` with the columns that [outbox] names, unless it exists.
 * Its ids are time-ordered, unlike those of the migration's own table. */
void new_outbox_append(GString *sql, const struct config *config, const char *table);
