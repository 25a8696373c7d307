/* The outbox table with [outbox] laid over it: which column is what, and the SQL that touches its
 * rows. It never changes once loaded, so threads may share it. */
#pragma once

#include "format/format.h"

struct outbox {
    const struct config *config;
    struct table *table;
    struct layout layout;
    int status;                       /* a column's index, or -1 */
    enum after_publish after_publish; /* never AFTER_AUTO */
    char *source;
    /* Conditions on a row of the table, for a WHERE. With no status column, true and false. */
    char *is_pending, *is_sent;
    /* The SELECT list for event.row, from the table under the alias `o`. */
    char *select_list;
};

/* A missing table or column is an ERROR_CONFIG. */
struct outbox *outbox_load(struct db *db, const struct config *config, struct error *err);
void outbox_free(struct outbox *outbox);
GUARD_DEFINE(outbox, outbox_free)

static inline const struct column *outbox_column(const struct outbox *outbox, int index)
{
    return &outbox->table->columns[index];
}

/* Both take an array of ids, as sql_array_add() makes it, and run in the caller's transaction. */

/* Does what after_publish says to those rows. */
MUST_CHECK bool outbox_settle_sent(struct db *db, const struct outbox *outbox, const GString *ids,
                                   struct error *err);
/* Gives them status_failed, where that is set. */
MUST_CHECK bool outbox_settle_failed(struct db *db, const struct outbox *outbox, const GString *ids,
                                     struct error *err);
