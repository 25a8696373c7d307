/* The parts of an event that a template may name: id, type, key, topic, source, payload, a path
 * into the payload such as payload.items.0.name, and headers.NAME. No I/O. */
#pragma once

#include "base/json.h"

/* Borrows the event's text, which is UTF-8. Set the slices, leave the rest zero, and end with
 * fields_clear(). */
struct fields {
    struct slice id, type, key, topic, source, payload;
    struct slice headers; /* a JSON object */
    struct json *parsed_payload, *parsed_headers;
};

void fields_clear(struct fields *fields);
#define FIELDS_GUARD __attribute__((cleanup(fields_clear)))

/* One of the two is set, or neither where the event lacks the field. */
struct field_value {
    struct slice text;
    const struct json *json;
};

/* Fails with ERROR_CONFIG where no event could have a field of that name. */
MUST_CHECK bool field_name_check(const char *name, struct error *err);

/* Looks up a checked name. The whole payload is text unless `as_json`. Fails with ERROR_BAD_EVENT
 * where the payload must be JSON and is not. */
MUST_CHECK bool fields_find(struct fields *fields, const char *name, bool as_json,
                            struct field_value *value, struct error *err);
