/* The table that `walpost init` makes where the outbox does not exist yet. No I/O. */
#pragma once

#include "config/config.h"

/* Appends the statement that makes `table` with the columns that [outbox] names, unless it exists.
 * Appends nothing where the migration's own table has them all. */
void new_outbox_append(GString *sql, const struct config *config, const char *table);
