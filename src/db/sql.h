/* Puts names and values into SQL so that they stay text. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>

/* New strings, quoted. A NULL text gives NULL, the keyword. */
char *sql_identifier(const char *name);
char *sql_literal(const char *text);

/* A new pattern for LIKE that matches what `glob`, with * and ?, does. */
char *sql_like_of_glob(const char *glob);

/* Adds an element to an array parameter. `array` starts as "{}" and is whole after each call. */
void sql_array_add(GString *array, struct slice element);
