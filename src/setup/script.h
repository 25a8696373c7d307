/* `walpost init --print`: the SQL for Flyway or a DBA. Nothing is changed. Each script can be run
 * twice. */
#pragma once

#include "setup/parts.h"

/* Needs no database. */
MUST_CHECK bool script_schema(GString *out, const struct config *config, enum parts parts,
                              struct error *err);
/* With a NULL `role` it connects, to learn the configured one. */
MUST_CHECK bool script_grants(GString *out, const struct config *config, enum parts parts,
                              const char *role, struct error *err);
/* Connects, to choose the plugin and to read the table. */
MUST_CHECK bool script_slot(GString *out, const struct config *config, struct error *err);
