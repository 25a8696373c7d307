#include "relay/published.h"

#include "base/text.h"
#include "db/sql.h"

static int compare_xids(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

/* The transactions that end in this batch and have had events, in the order of their ids. */
static GArray *gather_xids(struct published *self, const struct checkpoint *batch)
{
    if (!position_equal(self->position, batch->position))
        *self = (struct published){batch->position, self->open_after};
    GArray *xids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    uint32_t last = 0;
    for (size_t i = 0; i <= batch->count; i++) {
        const struct origin *origin = i ? &batch->events[i - 1]->origin : &self->open_before;
        if (!origin->xid || origin->xid == last)
            continue;
        last = origin->xid;
        if (origin->commit_lsn < batch->position.done_lsn)
            g_array_append_val(xids, last);
        else
            self->open_after = *origin;
    }
    g_array_sort(xids, compare_xids);
    return xids;
}

bool published_record(struct published *published, struct db *db, const struct session *session,
                      const struct checkpoint *batch, struct error *err)
{
    if (session->config->outbox.layout != LAYOUT_APPEND)
        return true;
    g_autoptr(GArray) gathered = gather_xids(published, batch);
    const uint32_t *xids = (const uint32_t *)(void *)gathered->data;
    g_autoptr(GString) bounds = g_string_new("{}");
    for (guint i = 0; i < gathered->len; i++) {
        if (i == 0 || xids[i - 1] + 1 != xids[i])
            sql_array_add(bounds, slice_of(number_text(xids[i]).text));
        if (i + 1 == gathered->len || xids[i] + 1 != xids[i + 1])
            sql_array_add(bounds, slice_of(number_text((int64_t)xids[i] + 1).text));
    }
    return db_exec(db, err, "SELECT walpost.append_settle($1, $2)", session->names.slot,
                   bounds->str);
}
