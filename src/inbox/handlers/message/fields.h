/* The parts of an event that a template may name: id, type, key, topic, source, payload, a path
 * into the payload such as payload.items.0.name, and headers.NAME. No I/O. */
#pragma once

#include "base/json.h"
#include "base/template.h"

/* Borrows the event's text, which is UTF-8. */
struct fields {
    struct slice id, type, key, topic, source, payload;
    struct slice headers;      /* a JSON object */
    struct slice payload_json; /* starts as NULL, and is set once the payload has been checked */
};

/* The template_binder for those names, and the template_source whose context is a struct fields. */
template_binder fields_bind;
template_source fields_read;

/* The text of the event's header of that name, for the caller to free, or NULL. */
char *fields_header(const struct fields *fields, const char *name);
