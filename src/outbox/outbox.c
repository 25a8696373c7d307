#include "outbox/outbox.h"

#include "outbox/filter.h"
#include "outbox/row_store.h"

void outbox_free(struct outbox *outbox)
{
    if (outbox->rows)
        row_store_free(outbox->rows);
    table_free(outbox->table);
    g_clear_pointer(&outbox->filter, filter_free);
    g_free(outbox->source);
    g_free(outbox->partition_schema);
    g_free(outbox->is_ahead_of_relay);
    g_free(outbox->needs_column);
    g_free(outbox->zone_name);
    g_clear_pointer(&outbox->zone, g_time_zone_unref);
    g_clear_pointer(&outbox->pending_values, g_ptr_array_unref);
    g_clear_pointer(&outbox->marked_values, g_ptr_array_unref);
    g_free(outbox);
}

struct slice outbox_row_id(const struct outbox *outbox, const struct slice *row,
                           struct arena *arena)
{
    const struct layout *layout = &outbox->layout;
    if (layout->id_count == 1)
        return row[layout->ids[0]];
    size_t most = 0;
    for (int i = 0; i < layout->id_count; i++) {
        if (!row[layout->ids[i]].data)
            return (struct slice){0};
        most += 3 * row[layout->ids[i]].size + 1;
    }
    char *id = arena_alloc(arena, most);
    char *at = id;
    for (int i = 0; i < layout->id_count; i++) {
        struct slice part = row[layout->ids[i]];
        for (const char *c = part.data; c < part.data + part.size; c++) {
            if (*c == '%' || *c == '/')
                at = stpcpy(at, *c == '%' ? "%25" : "%2F");
            else
                *at++ = *c;
        }
        *at++ = '/';
    }
    *--at = '\0';
    return (struct slice){id, (size_t)(at - id)};
}

static bool has_marked_status(const struct outbox *outbox, struct slice status)
{
    bool is_padded = outbox_column(outbox, outbox->layout.status)->type == TYPE_BPCHAR;
    while (is_padded && status.size > 0 && status.data[status.size - 1] == ' ')
        status.size--;
    for (guint i = 0; i < outbox->marked_values->len; i++) {
        if (slice_is(status, outbox->marked_values->pdata[i]))
            return true;
    }
    return false;
}

/* Where a mark moves a row to another partition, the WAL shows the marked row as an insert. */
static bool was_moved_by_mark(const struct outbox *outbox, const struct slice *row)
{
    const struct layout *layout = &outbox->layout;
    if (!outbox_marks_move_rows(outbox))
        return false;
    return layout->status >= 0 ? has_marked_status(outbox, row[layout->status])
                               : row[layout->sent_at].data != NULL;
}

bool outbox_row_is_event(const struct outbox *outbox, const struct slice *row)
{
    if (outbox->filter && !filter_matches(outbox->filter, row))
        return false;
    return !was_moved_by_mark(outbox, row);
}

bool outbox_row_due(const struct outbox *outbox, const struct slice *row, int64_t *due_us)
{
    if (outbox->layout.due < 0)
        return false;
    *due_us = INT64_MAX;
    struct slice due = row[outbox->layout.due];
    return slice_is(due, "infinity") || time_format_read(&outbox->due_format, due, due_us);
}
