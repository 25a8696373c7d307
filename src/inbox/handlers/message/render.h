/* Fills a template with an event's fields, each escaped so that it stays one value of the text
 * around it. {field|text} gives the text for a field that is missing or null. No I/O. */
#pragma once

#include "base/template.h"
#include "inbox/handlers/message/fields.h"

enum escape {
    ESCAPE_NONE,
    ESCAPE_LINE,     /* a header: control characters and line breaks become spaces */
    ESCAPE_JSON,     /* inside quotes, a string's content; outside them, a whole JSON value */
    ESCAPE_PERCENT,  /* a URL or a form */
    ESCAPE_MARKUP,   /* HTML or XML */
    ESCAPE_CALENDAR, /* iCalendar: text is escaped, and an ISO time gets the form of that format */
};

/* Literal text, then a field. The last part of a template has no field. */
struct render_part {
    char *literal;
    struct template_field *field;
};

/* The escape for a body of that Content-Type. */
enum escape escape_for(const char *content_type);

/* Parses a template and checks its fields' names and, for ESCAPE_JSON, that it yields JSON. Fails
 * with ERROR_CONFIG. Free the result with render_free(). */
struct render_part *render_compile(const char *text, enum escape escape, struct error *err);

/* It also takes NULL. */
void render_free(struct render_part *parts);

/* Appends to `out`. Fails with ERROR_BAD_EVENT, naming the field but never its value. */
MUST_CHECK bool render(const struct render_part *parts, enum escape escape, struct fields *fields,
                       GString *out, struct error *err);

/* Appends the template with `stand_in` for every field, to check its shape without an event. */
void render_sample(const struct render_part *parts, const char *stand_in, GString *out);
