/* The SQL for a column that holds a time, whether as a timestamp, a local time or a number. The
 * table's alias is `o`, and each result is the caller's to free. No I/O. */
#pragma once

#include "outbox/outbox.h"

/* Whether `column`, which may be -1, can be read as a time. */
bool row_time_is_known(const struct outbox *outbox, int column);
struct time_format row_time_format(const struct outbox *outbox, int column);

/* The column as a timestamptz. */
char *row_time_read(const struct outbox *outbox, int column);
/* The timestamptz expression `moment` as a value for the column. */
char *row_time_value(const struct outbox *outbox, int column, const char *moment);
char *row_time_between(const struct outbox *outbox, int column, const char *since,
                       const char *before);
