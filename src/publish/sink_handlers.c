/* The sink that needs no broker: it stores events in the inbox table, where the processor finds
 * them. The processor marks their outbox rows. */
#include "publish/sink.h"

#include "base/text.h"
#include "db/array.h"
#include "db/sql.h"
#include "inbox/store/store.h"

enum {
    VISIBLE_RETRY_MS = 5
};

struct handlers_sink {
    struct sink sink;
    struct sink_listener listener;
    const struct outbox *outbox;
    struct db *db;
    struct inbox *inbox;
    GQueue batches; /* of struct batch, oldest first */
    bool halted;    /* at a refusal that nothing may overtake */
};

struct batch {
    GArray *arrivals, *tickets;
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
    batch->xids = g_string_new("{}");
    return batch;
}

static void batch_free(void *pointer)
{
    struct batch *batch = pointer;
    g_array_unref(batch->arrivals);
    g_array_unref(batch->tickets);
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

/* No handler runs for a repeat of a processed event, so nothing else would mark its row. */
static bool settle_repeats(const struct handlers_sink *self, const struct batch *batch,
                           struct error *err)
{
    g_autoptr(GString) tokens = array_new(TYPE_UUID);
    for (guint i = 0; i < batch->arrivals->len; i++)
        array_add_uuid(tokens, g_array_index(batch->arrivals, struct arrival, i).token);
    g_autofree char *sql = g_strdup_printf(
        "SELECT place FROM unnest($1::uuid[]) WITH ORDINALITY batch(token, place)"
        " WHERE (SELECT is_processed AND dead_at IS NULL FROM %s WHERE idempotent_token = token)",
        self->inbox->name);
    g_autoptr(PGresult) rows = array_query(self->db, sql, &tokens, 1, err);
    g_autoptr(GString) ids = g_string_new("{}");
    for (int row = 0; rows && row < PQntuples(rows); row++)
        sql_array_add(
            ids,
            g_array_index(batch->arrivals, struct arrival, db_number(rows, row, 0) - 1).event.id);
    return rows && outbox_settle_sent(self->db, self->outbox, ids, err);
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
    return db_exec(self->db, err, "ROLLBACK") &&
           store_begin(self->db, self->inbox, batch->arrivals, &batch->arena, counts, err);
}

static bool store_batch(struct handlers_sink *self, struct batch *batch, struct error *err)
{
    struct store_counts counts;
    if (!store_begin(self->db, self->inbox, batch->arrivals, &batch->arena, &counts, err) ||
        (counts.refused > 0 && self->listener.stops_at_refusal &&
         !halt_at_refusal(self, batch, &counts, err)) ||
        (counts.repeated > 0 && !settle_repeats(self, batch, err)) || !db_commit(self->db, err))
        return false;
    store_report(counts);
    for (guint i = 0; i < batch->arrivals->len; i++) {
        const char *refusal = g_array_index(batch->arrivals, struct arrival, i).refusal;
        struct error why;
        if (refusal)
            error_set(&why, ERROR_BAD_EVENT, "the inbox cannot hold it: %s", refusal);
        self->listener.done(self->listener.context, g_array_index(batch->tickets, uint64_t, i),
                            refusal ? &why : NULL);
    }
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
    bool ok = store_batch(self, batch, err);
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

struct sink *sink_open_handlers(const struct outbox *outbox, struct sink_listener listener,
                                struct error *err)
{
    GUARD(db_close) struct db *db = db_open(outbox->config, DB_POOLED, err);
    struct inbox *inbox = db ? inbox_load(db, outbox->config, err) : NULL;
    if (!inbox)
        return NULL;
    struct handlers_sink *self = g_new0(struct handlers_sink, 1);
    self->sink =
        (struct sink){.send = send_event, .poll = poll_sink, .close = close_sink, .fd = -1};
    self->listener = listener;
    self->outbox = outbox;
    self->db = g_steal_pointer(&db);
    self->inbox = inbox;
    return &self->sink;
}
