#include "publish/pending_event.h"

struct pending_event *pending_event_new(const struct slice *row, int column_count)
{
    size_t bytes = 0;
    for (int i = 0; i < column_count; i++)
        bytes += row[i].size + 1;
    struct pending_event *pending =
        g_malloc(sizeof *pending + (size_t)column_count * sizeof *row + bytes);
    *pending = (struct pending_event){.bytes = bytes};
    /* Each value ends in a NUL, so that it can be a statement's parameter. */
    char *next = (char *)(pending->row + column_count);
    for (int i = 0; i < column_count; i++) {
        pending->row[i] = (struct slice){row[i].data ? next : NULL, row[i].size};
        if (row[i].data) {
            next = mempcpy(next, row[i].data, row[i].size);
            *next++ = '\0';
        }
    }
    return pending;
}

void pending_event_free(void *pointer)
{
    struct pending_event *pending = pointer;
    g_free(pending->refusal);
    g_free(pending->topic);
    g_free(pending);
}
