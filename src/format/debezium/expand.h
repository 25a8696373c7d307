/* Debezium's table.expand.json.payload, with all that it drops and rewrites. */
#pragma once

#include "format/debezium/field.h"

/* Both are left empty where Debezium gives up and sends the payload as a string. */
struct expansion {
    GString *value;
    GString *schema; /* as field.schema; only for CONVERTER_JSON_SCHEMA */
};

/* `text` is the value of `payload`. Fails with ERROR_BAD_EVENT where it is nested deeper than
 * JSON_MAX_DEPTH, has more than SCHEMAS_MAX_MEMBERS different members, or would grow beyond 16 MB
 * plus 4 times its size. */
MUST_CHECK bool expand_payload(const struct field *payload, struct slice text,
                               enum converter converter, struct expansion *out, struct arena *arena,
                               struct error *err);
