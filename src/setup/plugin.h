/* Chooses the output plugin for a new slot. */
#pragma once

#include "relay/site.h"

/* `site` is connected. `table` is NULL where it is yet to be made. Returns "wal2json" or
 * "pgoutput", and writes the reason for that choice to `why`. */
const char *plugin_choose(struct site *site, const struct table *table, GString *why,
                          struct error *err);
