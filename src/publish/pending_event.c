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

struct pending_event *pending_event_new(const struct outbox *outbox, struct slice id,
                                        const struct slice *row, int column_count)
{
    size_t bytes = id.size + 1;
    for (int i = 0; i < column_count; i++)
        bytes += row[i].size + 1;
    struct pending_event *pending =
        g_malloc(sizeof *pending + (size_t)column_count * sizeof *row + bytes);
    char *next = (char *)(pending->row + column_count);
    *pending = (struct pending_event){outbox, copy_value(id, &next), .bytes = bytes};
    for (int i = 0; i < column_count; i++)
        pending->row[i] = copy_value(row[i], &next);
    return pending;
}

void pending_event_free(void *pointer)
{
    struct pending_event *pending = pointer;
    g_clear_pointer(&pending->refusal, refusal_free);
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
