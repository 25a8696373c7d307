#include "replication/snapshot.h"

#include <glib.h>

struct snapshot {
    uint32_t next_xid;
    size_t running_count;
    uint32_t running[];
};

struct snapshot *snapshot_parse(const char *text)
{
    /* It reads xmin:xmax:running,running. */
    g_auto(GStrv) numbers = g_strsplit_set(text, ":,", -1);
    guint count = g_strv_length(numbers);
    struct snapshot *snapshot = g_malloc0(sizeof *snapshot + count * sizeof(uint32_t));
    for (guint at = 1; at < count && *numbers[at]; at++) {
        uint32_t xid = (uint32_t)g_ascii_strtoull(numbers[at], NULL, 10);
        if (at == 1)
            snapshot->next_xid = xid;
        else
            snapshot->running[snapshot->running_count++] = xid;
    }
    return snapshot;
}

bool snapshot_sees(const struct snapshot *snapshot, uint32_t xid)
{
    for (size_t i = 0; i < snapshot->running_count; i++) {
        if (snapshot->running[i] == xid)
            return false;
    }
    return (int32_t)(xid - snapshot->next_xid) < 0;
}
