/* Matches the columns of a logged row with the table's, for both decoders. The two differ where the
 * table was altered between the insert and now. */
#pragma once

#include "replication/decoder.h"

enum {
    MOST_COLUMNS = 1600 /* PostgreSQL's limit */
};

/* Takes over the strings. `index` is the table's in the plan, or -1. An unknown name that stands
 * where an absent one belongs is taken for that column under another name. */
struct logged_table *logged_table_new(const struct decoder_plan *plan, int index, char *schema,
                                      char *name, char **columns);
void logged_table_free(void *pointer);

/* The change for an insert into the table, whose values are then to be put into `row`. This makes
 * them NULL. `row` has room for MOST_COLUMNS values. */
struct change logged_table_insert(const struct logged_table *logged, struct slice *row);
