/* Events for people to read. Each call takes an event as a JSON object, and escapes what would let
 * its text steer the terminal. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>
#include <stdbool.h>

/* A JSON string's text, - for null, or another value as it is written. */
void print_value(GString *out, struct slice value, const char *kept_controls);

/* A table's columns end with {0}. */
struct print_column {
    const char *member, *title;
    int width;    /* 0 for the last */
    bool is_time; /* it is cut to the width */
};

void print_table_heading(GString *out, const struct print_column *columns);
/* One line under that heading. */
void print_table_row(GString *out, const struct print_column *columns, const char *json);
/* A line for each field. */
void print_whole(GString *out, const char *json);
