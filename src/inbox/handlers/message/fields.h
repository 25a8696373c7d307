/* The parts of an event that a template may name: id, type, key, topic, source, payload, a path
 * into the payload such as payload.items.0.name, and headers.NAME. No I/O. */
#pragma once

#include "base/json.h"

/* Borrows the event's text, which is UTF-8. */
struct fields {
    struct slice id, type, key, topic, source, payload;
    struct slice headers;      /* a JSON object */
    struct slice payload_json; /* starts as NULL, and is set once the payload has been checked */
};

/* One of the two is set, or neither where the event lacks the field. */
struct field_value {
    struct slice text;
    struct slice json;
};

/* Fails with ERROR_CONFIG where no event could have a field of that name. */
MUST_CHECK bool field_name_check(const char *name, struct error *err);

/* Looks up a checked name. The whole payload is text unless `as_json`. Fails with ERROR_BAD_EVENT
 * where the payload must be JSON and is not. */
MUST_CHECK bool fields_find(struct fields *fields, const char *name, bool as_json,
                            struct field_value *value, struct error *err);

/* The text of the event's header of that name, for the caller to free, or NULL. */
char *fields_header(const struct fields *fields, const char *name);
