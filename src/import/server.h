/* Debezium Server's application.properties, which describes the connector and its producer under
 * prefixes of its own. No I/O. */
#pragma once

#include "import/connect_file.h"

bool server_recognizes(GHashTable *properties);
/* Fails where the sink is not Kafka. */
MUST_CHECK bool server_read(GHashTable *properties, struct connect_file *file, struct error *err);
