#include "publish/source_table.h"

#include "base/progress.h"
#include "publish/chunk_reader.h"
#include "publish/publisher.h"

struct table_source {
    struct source source;
    struct table_plan plan;
    struct db *db;
    struct encoding *encoding;
    struct chunk_reader *reader;
    struct chunk chunk; /* its rows are NULL between chunks */
    int next_row;
    int64_t place; /* of the last id counted */
    bool is_new;   /* whether that one is past the start */
    struct slice *row;
    struct progress progress;
    int64_t read;
};

static enum pull next_chunk(struct table_source *self, struct window *window, struct error *err)
{
    enum pull pulled = chunk_reader_take(self->reader, &self->chunk, err);
    if (pulled != PULL_MORE)
        return pulled;
    self->row = g_renew(struct slice, self->row, self->chunk.outbox->table->column_count);
    self->progress.total = self->chunk.total;
    self->next_row = 0;
    self->place = 0;
    window_begin(window, self->chunk.number, 0);
    return PULL_MORE;
}

static void offer_row(struct table_source *self, struct publisher *publisher)
{
    const struct outbox *outbox = self->chunk.outbox;
    const PGresult *rows = self->chunk.rows;
    int columns = outbox->table->column_count;
    int at = self->next_row++;
    for (int64_t place = db_number(rows, at, columns); self->place < place; self->place++)
        self->is_new = window_count(publisher_window(publisher));
    self->read++;
    if (!self->is_new)
        return;
    for (int i = 0; i < columns; i++)
        self->row[i] = db_slice(rows, at, i);
    struct offer offer = {outbox,
                          self->row,
                          {.commit_lsn = db_lsn(rows, at, columns + 2)},
                          db_number(rows, at, columns + 1)};
    struct error fault;
    int bad = encoding_convert(self->encoding, &offer.row, (size_t)columns);
    if (bad >= 0) {
        encoding_explain(self->encoding, outbox_column(outbox, bad)->name, &fault);
        offer.fault = &fault;
    }
    publisher_offer(publisher, &offer);
}

static enum pull pull(struct source *source, struct publisher *publisher, struct error *err)
{
    struct table_source *self = (struct table_source *)source;
    enum pull pulled =
        self->chunk.rows ? PULL_MORE : next_chunk(self, publisher_window(publisher), err);
    if (pulled == PULL_FAILED)
        error_prefix(err, "%s", self->plan.what);
    if (pulled != PULL_MORE)
        return pulled;
    int count = PQntuples(self->chunk.rows);
    while (self->next_row < count && publisher_has_room(publisher))
        offer_row(self, publisher);
    if (self->next_row == count) {
        g_clear_pointer(&self->chunk.rows, PQclear);
        window_commit(publisher_window(publisher), self->chunk.number + 1);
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
    g_clear_pointer(&self->reader, chunk_reader_free);
    g_clear_pointer(&self->db, db_close);
    PQclear(self->chunk.rows);
    g_clear_pointer(&self->encoding, encoding_free);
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
    if (encoding_load(self->db, &self->encoding, err))
        self->reader = chunk_reader_start(self->db, plan, self->encoding, err);
    if (!self->reader) {
        error_prefix(err, "%s", plan->what);
        return NULL;
    }
    source->fd = chunk_reader_fd(self->reader);
    return g_steal_pointer(&source);
}
