/* Text with {field} placeholders. A placeholder is a name in braces that does not start with a
 * space and holds none of { } " : ; or a line break, so JSON and CSS need no escaping. No I/O. */
#pragma once

#include <glib.h>

/* Literal text, then a field. The last part of a template has no field. */
struct template_part {
    char *literal;
    char *field;
};

struct template_part *template_parse(const char *text);
void template_free(struct template_part *parts);
