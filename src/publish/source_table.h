/* The source that reads rows from a table, a chunk at a time. To the window each chunk is a
 * transaction: in a position, `commit_lsn` is a chunk's number, `ordinal` a place in it, and
 * `done_lsn` the number after the last chunk that is finished. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/source.h"

struct table_plan {
    const struct outbox *outbox;
    const char *what;   /* names the job in its progress */
    const char *chunks; /* a query as in chunks.h */
    bool has_ctids;     /* without it, that query needs no such column */
    /* A query for the rows of the ids in $1, in order: the outbox's columns, then the id's place in
     * $1, the pending's tag, and the commit LSN or NULL. Ids may have no row. NULL reads the
     * outbox itself. */
    const char *rows;
    struct position start;
    record_fn *record; /* may be NULL */
    void *context;
    enum row_checks checks;
    /* In place of `outbox` and `rows`, for chunks of several tables: `chunks` then has a column
     * table_oid. */
    const struct outboxes *outboxes;
};

/* Lists the chunks now, on a connection of its own. */
struct source *source_table_open(const struct table_plan *plan, bool (*keep_waiting)(void *),
                                 void *context, struct error *err);
