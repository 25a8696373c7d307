/* Stands for a table that the WAL has rows of, but that has been dropped, renamed or left out
 * since. Without the table nobody can say what its events look like, so its rows can only be
 * parked. No I/O. */
#pragma once

#include "outbox/outbox.h"
#include "replication/decoder.h"

/* An outbox with a name and the names of its columns, but with no row store and no encoder. */
struct outbox *gone_table_new(const struct config *config, const struct logged_table *logged);
void gone_table_free(void *outbox);

/* Whether it was made for a table of that name and with those columns. */
bool gone_table_fits(const struct outbox *outbox, const struct logged_table *logged);

/* Says why its events cannot be published. */
void gone_table_explain(const struct outbox *outbox, struct error *err);
