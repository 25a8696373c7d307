/* Turns a Debezium connector's settings into a configuration that gives the same records. */
#pragma once

#include "import/draft.h"

/* `worker_path` may be NULL. Fails with ERROR_CONFIG on a file that cannot be read or is no
 * PostgreSQL connector. The draft may be used only where it has refused nothing. */
struct draft *import_debezium(const char *connector_path, const char *worker_path,
                              struct error *err);
