/* The syntax of a configuration file. No I/O.
 *
 * A line is blank, a comment that starts with # or ;, a [section], or a key and a value with = or :
 * between them. A value is the rest of its line, however long, and indentation means nothing. */
#pragma once

#include "base/error.h"

/* `section` is "" before the first one. It fills the error that ini_parse() was given. */
typedef bool ini_visit_fn(void *context, const char *section, const char *key, const char *value);

/* Calls `visit` for each key of `text`, whose lines end in LF, up to the first failure. Its line's
 * number is then in `line`. */
MUST_CHECK bool ini_parse(const char *text, ini_visit_fn *visit, void *context, int *line,
                          struct error *err);
