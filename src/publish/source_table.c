#include "publish/source_table.h"

#include "base/progress.h"
#include "publish/chunks.h"
#include "publish/encoding.h"
#include "publish/publisher.h"

struct table_source {
    struct source source;
    struct table_plan plan;
    const struct outbox *outbox; /* of the chunk being read */
    char *rows_query;
    struct encoding *encoding;
    struct db *db;
    lsn_t chunk;
    PGresult *rows; /* of that chunk; NULL between chunks */
    int next_row;
    int64_t place; /* of the last id counted */
    bool is_new;   /* whether that one is past the start */
    struct slice *row;
    struct progress progress;
    int64_t read;
};

static void turn_to(struct table_source *self, const struct outbox *outbox, const char *rows)
{
    self->outbox = outbox;
    g_free(self->rows_query);
    self->rows_query = charset_encode(encoding_charset(self->encoding), rows);
    self->row = g_renew(struct slice, self->row, outbox->table->column_count);
}

static bool turn_to_table(struct table_source *self, Oid oid, struct error *err)
{
    const struct outbox *outbox = outboxes_by_oid(self->plan.outboxes, oid);
    if (!outbox)
        return FAIL(err, ERROR_TRANSIENT, "the table with OID %u is no outbox", oid);
    if (outbox != self->outbox) {
        g_autofree char *rows = chunks_rows_query(outbox);
        turn_to(self, outbox, rows);
    }
    return true;
}

static enum pull next_chunk(struct table_source *self, struct window *window, struct error *err)
{
    g_autoptr(PGresult) chunk = db_query(self->db, err, "FETCH chunks");
    if (!chunk || PQntuples(chunk) == 0)
        return chunk ? PULL_END : PULL_FAILED;
    if (self->plan.outboxes && !turn_to_table(self, (Oid)db_number(chunk, 0, 3), err))
        return PULL_FAILED;
    self->rows = db_query(self->db, err, self->rows_query, db_text(chunk, 0, 1));
    if (!self->rows)
        return PULL_FAILED;
    self->chunk = (lsn_t)db_number(chunk, 0, 0);
    self->progress.total = db_number(chunk, 0, 2);
    self->next_row = 0;
    self->place = 0;
    window_begin(window, self->chunk, 0);
    return PULL_MORE;
}

static void offer_row(struct table_source *self, struct publisher *publisher)
{
    int columns = self->outbox->table->column_count;
    int at = self->next_row++;
    for (int64_t place = db_number(self->rows, at, columns); self->place < place; self->place++)
        self->is_new = window_count(publisher_window(publisher));
    self->read++;
    if (!self->is_new)
        return;
    for (int i = 0; i < columns; i++)
        self->row[i] = db_slice(self->rows, at, i);
    struct offer offer = {self->outbox,
                          self->row,
                          {.commit_lsn = db_lsn(self->rows, at, columns + 2)},
                          db_number(self->rows, at, columns + 1)};
    struct error fault;
    int bad = encoding_convert(self->encoding, &offer.row, (size_t)columns);
    if (bad >= 0) {
        encoding_explain(self->encoding, outbox_column(self->outbox, bad)->name, &fault);
        offer.fault = &fault;
    }
    publisher_offer(publisher, &offer);
}

static enum pull pull(struct source *source, struct publisher *publisher, struct error *err)
{
    struct table_source *self = (struct table_source *)source;
    self->db->keep_waiting = publisher_keep_waiting;
    self->db->context = publisher;
    enum pull pulled = self->rows ? PULL_MORE : next_chunk(self, publisher_window(publisher), err);
    if (pulled == PULL_FAILED)
        error_prefix(err, "%s", self->plan.what);
    if (pulled != PULL_MORE)
        return pulled;
    while (self->next_row < PQntuples(self->rows) && publisher_has_room(publisher))
        offer_row(self, publisher);
    if (self->next_row == PQntuples(self->rows)) {
        g_clear_pointer(&self->rows, PQclear);
        window_commit(publisher_window(publisher), self->chunk + 1);
    }
    progress_show(&self->progress, self->read);
    return PULL_MORE;
}

static bool record(struct source *source, struct db *db, const struct checkpoint *batch,
                   struct error *err)
{
    const struct table_plan *plan = &((struct table_source *)source)->plan;
    return plan->record(plan->context, db, batch, err);
}

static void close_source(struct source *source)
{
    struct table_source *self = (struct table_source *)source;
    progress_end(&self->progress);
    g_clear_pointer(&self->db, db_close);
    PQclear(self->rows);
    g_clear_pointer(&self->encoding, encoding_free);
    g_free(self->rows_query);
    g_free(self->row);
    g_free(self);
}

struct source *source_table_open(const struct table_plan *plan, bool (*keep_waiting)(void *),
                                 void *context, struct error *err)
{
    struct table_source *self = g_new(struct table_source, 1);
    *self = (struct table_source){
        .source = {pull, plan->record ? record : NULL, NULL, close_source, plan->start, -1,
                   plan->checks},
        .plan = *plan,
        .db =
            db_open(plan->outboxes ? plan->outboxes->config : plan->outbox->config, DB_DIRECT, err),
        .progress = {.what = plan->what},
    };
    GUARD(source_close) struct source *source = &self->source;
    if (!self->db)
        return NULL;
    self->db->keep_waiting = keep_waiting;
    self->db->context = context;
    self->db->timeout_ms = 0;
    /* A held cursor lives in the server's temporary files, and needs no open transaction. */
    g_autofree char *declare =
        g_strdup_printf("SET statement_timeout = 0; SET jit = off;"
                        "DECLARE chunks NO SCROLL CURSOR WITH HOLD FOR SELECT chunk, ids,"
                        " sum(cardinality(ids)) OVER ()%s FROM (%s) c ORDER BY chunk",
                        plan->outboxes ? ", table_oid" : "", plan->chunks);
    if (!db_exec(self->db, err, declare) || !encoding_load(self->db, &self->encoding, err) ||
        !encoding_attach(self->encoding, self->db, err)) {
        error_prefix(err, "%s", plan->what);
        return NULL;
    }
    if (!plan->outboxes)
        turn_to(self, plan->outbox, plan->rows);
    self->db->timeout_ms = 120000;
    return g_steal_pointer(&source);
}
