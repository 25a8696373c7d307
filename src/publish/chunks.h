/* The SQL that cuts a set of outbox rows into chunks of a few megabytes, oldest first, so that any
 * number of rows is read in bounded memory and with no long transaction. No I/O. Each call returns
 * a new string. */
#pragma once

#include "outbox/outbox.h"

/* A query for (chunk, ids, ctids): a rising number from 1 on, a text array, and where those rows
 * are now. `rows` is a query for (id, bytes, then what to order by), and `order` names those last
 * columns. Its rows have no ctids. */
char *chunks_query(const char *rows, const char *order);

/* The same for the outbox rows, under the alias `o`, that meet `condition`. */
char *chunks_of_outbox(const struct outbox *outbox, const char *condition);

/* A query for the rows whose ids are in the array $1, as source_table.h wants them. */
char *chunks_rows_query(const struct outbox *outbox);

/* The same for only those that are still at their ctids, which are in $2. That takes less than half
 * as long as looking random ids up. */
char *chunks_unmoved_rows_query(const struct outbox *outbox);
