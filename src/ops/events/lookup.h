/* Conditions on a user's table that an index can serve, for values that a person gave. Those may
 * be any text, and one that the column cannot hold matches nothing. No I/O. */
#pragma once

#include "outbox/outbox.h"

/* `name` is the SQL for a value of that column, and `values` is NULL-terminated. */
char *lookup_values(const char *name, const struct column *column, char *const *values);

/* The outbox's row `o` has that id. */
char *lookup_outbox_id(const struct outbox *outbox, const char *id);

/* Adds to a SQL array the token that an inbox gives to that id. `scope` is the event's source, or
 * its topic where it names none, and plays no part for a UUID. */
void lookup_add_token(GString *array, const char *id, const char *scope);
