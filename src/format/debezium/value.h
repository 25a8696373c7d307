/* The bytes of a record's key, value and headers. Each call fails with ERROR_BAD_EVENT, and its
 * result lasts for as long as the row, the arena and the router's next record. */
#pragma once

#include "format/debezium/router.h"

MUST_CHECK bool convert_column(struct router *router, const struct placed *placed,
                               const struct slice *row, struct slice *bytes, struct arena *arena,
                               struct error *err);

/* A string that no column holds, as a header's value. */
struct slice convert_header_text(struct router *router, struct slice text, struct arena *arena);

/* `prefix` and `route` name an envelope's schema. */
MUST_CHECK bool convert_value(struct router *router, const struct slice *row, struct slice prefix,
                              struct slice route, struct slice *bytes, struct arena *arena,
                              struct error *err);
