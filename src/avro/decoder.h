/* Turns Avro's binary encoding into the JSON that avro/encoder.h takes. No I/O. */
#pragma once

#include "avro/schema.h"

/* `schema` is the writer's, and `out` is empty. Fails with ERROR_BAD_EVENT. */
MUST_CHECK bool avro_decode(const struct avro_schema *schema, struct slice bytes, GString *out,
                            struct error *err);
