/* Writes iCalendar (RFC 5545), the format of an invitation. No I/O. */
#pragma once

#include "replication/slice.h"

#include <glib.h>

/* Appends a field's value to the line that `out` ends in, so that it cannot end that line. In a
 * property such as DTSTART, an ISO 8601 date or time gets iCalendar's form. */
void calendar_append_value(GString *out, struct slice value);

/* A new text with CRLF line ends, no blank lines, and its long lines folded. */
GString *calendar_fold(const char *text);
