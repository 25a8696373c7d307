/* An outbox: the shape that says how a row becomes an event and, where the rows are kept in a
 * table, the row store that reads and marks them. It never changes once loaded, so threads may
 * share it. A `row` is as event.row, with outbox->table->column_count values. */
#pragma once

#include "format/format.h"

struct row_store;
struct filter;

struct outbox {
    const struct config *config;
    const char *name; /* the table's, with its schema and quoted as in SQL */
    size_t index;     /* its place in struct outboxes */
    char *source;

    enum after_publish after_publish; /* never AFTER_AUTO */
    struct row_store
        *rows; /* see outbox/row_store.h; NULL where there is no table to read or mark */

    struct table *table;
    /* For each column, whether a row that was logged without it would give a wrong event. */
    bool *needs_column;

    /* Of an append-only table, and else NULL: the schema of its partitions, and the SQL condition
     * on a row `o` that the relay has yet to pass it. Its rows count as kept. */
    char *partition_schema, *is_ahead_of_relay;
    bool may_have_waiting_rows;

    /* The rest is for src/outbox and the formats. */
    struct layout layout;
    struct time_format time_format, due_format;
    char *zone_name; /* of its `timestamp` columns */
    GTimeZone *zone; /* NULL for UTC */
    /* Values of the status column, as PostgreSQL prints them. A NULL pointer stands for NULL. */
    GPtrArray *pending_values, *marked_values;
    struct filter *filter;
};

void outbox_free(struct outbox *outbox);
GUARD_DEFINE(outbox, outbox_free)

static inline const struct column *outbox_column(const struct outbox *outbox, int index)
{
    return &outbox->table->columns[index];
}

static inline bool outbox_is_appended(const struct outbox *outbox)
{
    return outbox->partition_schema != NULL;
}

/* Whether rows->is_pending tells unpublished rows from published ones. */
static inline bool outbox_knows_pending(const struct outbox *outbox)
{
    return outbox->after_publish != AFTER_KEEP || outbox_is_appended(outbox);
}

/* Whether marks write the column at `index`, so that its value is no part of the event. */
static inline bool outbox_column_is_marked(const struct outbox *outbox, int index)
{
    return index == outbox->layout.status || index == outbox->layout.sent_at;
}

/* Whether the table is partitioned by a column that a mark changes. */
static inline bool outbox_marks_move_rows(const struct outbox *outbox)
{
    const struct layout *layout = &outbox->layout;
    return (layout->status >= 0 && outbox_column(outbox, layout->status)->in_partition_key) ||
           (layout->sent_at >= 0 && outbox_column(outbox, layout->sent_at)->in_partition_key);
}

/* The event's id, which is NULL if any part of it is. An id of several columns is put together in
 * `arena`, as "acme/17", with % and / in its parts written as %25 and %2F. */
struct slice outbox_row_id(const struct outbox *outbox, const struct slice *row,
                           struct arena *arena);

/* Whether a row from the WAL is to be published. */
bool outbox_row_is_event(const struct outbox *outbox, const struct slice *row);

/* Whether the row has a due time, which may be in the past. */
bool outbox_row_due(const struct outbox *outbox, const struct slice *row, int64_t *due_us);
