/* The sink that needs no broker: it stores events in the inbox table, where the processor finds
 * them. The processor marks their outbox rows. */
#include "publish/sink.h"

#include "base/text.h"
#include "db/sql.h"
#include "inbox/store/store.h"
#include "outbox/row_store.h"

enum {
    VISIBLE_RETRY_MS = 5
};

struct handlers_sink {
    struct sink sink;
    struct sink_listener listener;
    struct db *db;
    struct inbox *inbox;
    GQueue batches; /* of struct batch, oldest first */
    bool halted;    /* at a refusal that nothing may overtake */
};

struct batch {
    GArray *arrivals, *tickets;
    GPtrArray *outboxes; /* the one that each arrival came from */
    struct arena arena;
    size_t bytes;
    GString *xids; /* a SQL array */
    uint32_t last_xid;
};

static struct batch *batch_new(void)
{
    struct batch *batch = g_new0(struct batch, 1);
    batch->arrivals = g_array_new(FALSE, FALSE, sizeof(struct arrival));
    batch->tickets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    batch->outboxes = g_ptr_array_new();
    batch->xids = g_string_new("{}");
    return batch;
}

static void batch_free(void *pointer)
{
    struct batch *batch = pointer;
    g_array_unref(batch->arrivals);
    g_array_unref(batch->tickets);
    g_ptr_array_unref(batch->outboxes);
    arena_free(&batch->arena);
    g_string_free(batch->xids, TRUE);
    g_free(batch);
}

static void send_event(struct sink *sink, uint64_t ticket, const struct event *event,
                       const struct record *record G_GNUC_UNUSED)
{
    struct handlers_sink *self = (struct handlers_sink *)sink;
    struct batch *batch = g_queue_peek_tail(&self->batches);
    if (!batch || batch->arrivals->len >= STORE_BATCH_EVENTS || batch->bytes >= STORE_BATCH_BYTES)
        g_queue_push_tail(&self->batches, batch = batch_new());
    struct arrival arrival = arrival_of_event(event, &batch->arena);
    g_array_append_val(batch->arrivals, arrival);
    g_array_append_val(batch->tickets, ticket);
    g_ptr_array_add(batch->outboxes, (void *)event->outbox);
    batch->bytes += event->payload.size;
    if (event->origin.xid && event->origin.xid != batch->last_xid) {
        batch->last_xid = event->origin.xid;
        sql_array_add(batch->xids, slice_of(number_text(batch->last_xid).text));
    }
}

/* A commit is streamed before other sessions can see it, and until then a handler would miss the
 * transaction's writes, and the processor the row to mark. A transaction holds the lock on its id
 * until it is visible. */
static bool check_visible(struct db *db, const struct batch *batch, bool *visible,
                          struct error *err)
{
    *visible = true;
    if (!batch->last_xid)
        return true;
    g_autoptr(PGresult) running =
        db_query(db, err,
                 "SELECT FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock'"
                 " AND transactionid = ANY ($1::xid[]) LIMIT 1",
                 batch->xids->str);
    *visible = running && PQntuples(running) == 0;
    return running != NULL;
}

/* Marks the rows of the batch's events at `places`, a run of one outbox at a time. */
static bool mark_rows(struct db *db, const struct batch *batch, const GArray *places,
                      enum mark mark, struct error *err)
{
    for (guint i = 0; i < places->len;) {
        const struct outbox *outbox = batch->outboxes->pdata[g_array_index(places, guint, i)];
        g_autoptr(GString) ids = g_string_new("{}");
        for (; i < places->len; i++) {
            guint place = g_array_index(places, guint, i);
            if (batch->outboxes->pdata[place] != outbox)
                break;
            sql_array_add(ids, g_array_index(batch->arrivals, struct arrival, place).event.id);
        }
        if (!row_store_mark(db, outbox, mark, ids->str, err))
            return false;
    }
    return true;
}

static int by_outbox(const void *left, const void *right, void *outboxes)
{
    const struct outbox *const *all = outboxes;
    return (int)all[*(const guint *)left]->index - (int)all[*(const guint *)right]->index;
}

/* No handler runs for a repeat of a finished event, so nothing else would mark its row. */
static bool settle_repeats(const struct handlers_sink *self, const struct batch *batch,
                           struct error *err)
{
    g_autofree enum store_state *states = store_states(self->db, self->inbox, batch->arrivals, err);
    if (!states)
        return false;
    static const enum store_state finished[MARK_COUNT] = {
        [MARK_SENT] = STORE_DONE, [MARK_FAILED] = STORE_DEAD, [MARK_SKIPPED] = STORE_SKIPPED};
    for (enum mark mark = 0; mark < MARK_COUNT; mark++) {
        g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(guint));
        for (guint i = 0; i < batch->arrivals->len; i++) {
            if (states[i] == finished[mark])
                g_array_append_val(places, i);
        }
        g_array_sort_with_data(places, by_outbox, batch->outboxes->pdata);
        if (!mark_rows(self->db, batch, places, mark, err))
            return false;
    }
    return true;
}

static bool store(const struct handlers_sink *self, struct batch *batch,
                  struct store_counts *counts, struct error *err)
{
    struct store_batch request = {batch->arrivals, &batch->arena, self->listener.is_retry,
                                  self->inbox->relay_slot};
    return store_begin(self->db, self->inbox, &request, counts, err);
}

/* Stores the batch again, this time without what follows its first refusal. */
static bool halt_at_refusal(struct handlers_sink *self, struct batch *batch,
                            struct store_counts *counts, struct error *err)
{
    guint first = 0;
    while (!g_array_index(batch->arrivals, struct arrival, first).refusal)
        first++;
    g_array_set_size(batch->arrivals, first + 1);
    self->halted = true;
    return store(self, batch, counts, err);
}

static void report(const struct handlers_sink *self, const struct arrival *arrival, uint64_t ticket)
{
    struct error why;
    if (arrival->refusal) {
        error_set(&why, ERROR_BAD_EVENT, "the inbox cannot hold it: %s", arrival->cause);
        error_withhold(&why, "the inbox cannot hold it: %s", arrival->refusal);
    }
    self->listener.done(self->listener.context, ticket, arrival->refusal ? &why : NULL);
}

static bool commit_batch(struct handlers_sink *self, struct batch *batch, struct error *err)
{
    struct store_counts counts;
    if (!store(self, batch, &counts, err))
        return false;
    if (counts.refused > 0 && self->listener.stops_at_refusal &&
        !halt_at_refusal(self, batch, &counts, err))
        return false;
    if (counts.repeated > 0 && !settle_repeats(self, batch, err))
        return false;
    if (!db_commit(self->db, err))
        return false;
    store_report(counts);
    for (guint i = 0; i < batch->arrivals->len; i++)
        report(self, &g_array_index(batch->arrivals, struct arrival, i),
               g_array_index(batch->tickets, uint64_t, i));
    return true;
}

static bool poll_sink(struct sink *sink, int *wait_ms, struct error *err)
{
    struct handlers_sink *self = (struct handlers_sink *)sink;
    struct batch *batch = g_queue_peek_head(&self->batches);
    bool visible = false;
    if (!batch || self->halted)
        return true;
    if (!check_visible(self->db, batch, &visible, err))
        return false;
    if (!visible) {
        *wait_ms = MIN(*wait_ms, VISIBLE_RETRY_MS);
        return true;
    }
    g_queue_pop_head(&self->batches);
    bool ok = commit_batch(self, batch, err);
    batch_free(batch);
    *wait_ms = 0;
    return ok;
}

static void close_sink(struct sink *sink)
{
    struct handlers_sink *self = (struct handlers_sink *)sink;
    g_queue_clear_full(&self->batches, batch_free);
    inbox_free(self->inbox);
    db_close(self->db);
    g_free(self);
}

struct sink *sink_handlers_open(const struct config *config, struct sink_listener listener,
                                struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    struct inbox *inbox = db ? inbox_load(db, config, err) : NULL;
    if (!inbox)
        return NULL;
    struct handlers_sink *self = g_new0(struct handlers_sink, 1);
    self->sink =
        (struct sink){.send = send_event, .poll = poll_sink, .close = close_sink, .fd = -1};
    self->listener = listener;
    self->db = g_steal_pointer(&db);
    self->inbox = inbox;
    return &self->sink;
}
