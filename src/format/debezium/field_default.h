/* Debezium puts a column's default into its schema, and Connect sends that in place of NULL. */
#pragma once

#include "db/table.h"

/* The default as Debezium understands it, in the form of PostgreSQL's output, or NULL. A default
 * that is computed becomes the type's zero. The caller frees it. */
char *column_default(const struct column *column);

/* Of a numeric column that declares one. */
int numeric_scale(const struct column *column);
