/* The parts of an import, a file each. They report through the draft. */
#pragma once

#include "import/draft.h"

#define BOOLEAN_CHOICES "true|false"

/* The connection, the slot and the snapshot. */
void import_database(struct draft *draft);
/* Returns the table as "schema.table", unquoted, or NULL where it was refused. */
const char *import_table(struct draft *draft);
/* The outbox router, and the connector's settings that shape its values. `table` may be NULL. */
void import_router(struct draft *draft, const char *table);
void import_converters(struct draft *draft);
/* The brokers and their security. */
void import_kafka(struct draft *draft);
/* Ignores or refuses all that the others left. */
void import_leftovers(struct draft *draft);
