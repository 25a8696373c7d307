/* `walpost init --print`: the SQL for Flyway or a DBA. Nothing is changed. Each script can be run
 * twice. */
#pragma once

#include "outbox/patterns.h"
#include "setup/parts.h"

/* Needs no database. */
MUST_CHECK bool script_schema(GString *out, const struct config *config, enum parts parts,
                              struct error *err);
/* Connects, to choose the plugin and to read the table. */
MUST_CHECK bool script_slot(GString *out, const struct config *config, struct error *err);

/* For scripts that are written with no database to ask. */

/* New names, as table_qualify() gives them for all but odd ones. */
char *script_schema_name(const struct pattern *pattern);
char *script_table_name(const struct pattern *pattern);
/* inbox.table as an array of one struct pattern. */
GPtrArray *script_inbox_table(const struct config *config, struct error *err);
