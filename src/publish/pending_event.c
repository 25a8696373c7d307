#include "publish/pending_event.h"

static struct slice copy_value(struct slice value, char **next)
{
    if (!value.data)
        return value;
    struct slice copy = {*next, value.size};
    *next = mempcpy(*next, value.data, value.size);
    *(*next)++ = '\0';
    return copy;
}

struct slice *pending_row_new(const struct slice *row, int column_count, size_t *bytes)
{
    *bytes = 0;
    for (int i = 0; i < column_count; i++)
        *bytes += row[i].size + 1;
    struct slice *copy = g_malloc((size_t)column_count * sizeof *row + *bytes);
    char *next = (char *)(copy + column_count);
    for (int i = 0; i < column_count; i++)
        copy[i] = copy_value(row[i], &next);
    return copy;
}

struct pending_event *pending_event_new(const struct outbox *outbox, struct slice id,
                                        struct slice *row)
{
    struct pending_event *pending = g_malloc(sizeof *pending + id.size + 1);
    char *next = (char *)(pending + 1);
    *pending = (struct pending_event){outbox, copy_value(id, &next), .row = row};
    return pending;
}

void pending_event_free(void *pointer)
{
    struct pending_event *pending = pointer;
    g_clear_pointer(&pending->refusal, refusal_free);
    g_free(pending->row);
    g_free(pending);
}

void refusal_free(struct refusal *refusal)
{
    g_free(refusal->reason);
    g_free(refusal->cause);
    g_free(refusal->topic);
    g_free(refusal->type);
    g_free(refusal->key);
    g_free(refusal);
}
