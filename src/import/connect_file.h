/* A Kafka Connect file: a connector as a REST body, a flat JSON object or Java properties, or a
 * worker's properties. */
#pragma once

#include "base/error.h"

/* Returns its settings as a table of strings. Fails with ERROR_CONFIG. */
GHashTable *connect_file_read(const char *path, struct error *err);
