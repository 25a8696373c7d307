#include "relay/due_rows.h"

#include "base/text.h"
#include "db/sql.h"
#include "due/waiting.h"
#include "publish/encoding.h"
#include "relay/exactly_once.h"

/* To the window, the rows of one run are one transaction. */
struct due_rows {
    struct source source;
    const struct session *session;
    struct db *db; /* for the checkpoints */
    struct publisher *publisher;
    struct exactly_once exactly_once;
    /* Both are NULL unless the database can hold bytes that the server cannot convert. */
    struct encoding *encoding;
    struct db *unconverted;
    bool is_stale;
    const struct outbox *outbox;
    const PGresult *rows;
    int next_row;
};

static enum pull pull(struct source *source, struct publisher *publisher,
                      struct error *err G_GNUC_UNUSED)
{
    struct due_rows *self = (struct due_rows *)source;
    struct window *window = publisher_window(publisher);
    int columns = self->outbox->table->column_count;
    g_autofree struct slice *row = g_new(struct slice, columns);
    if (self->next_row == 0)
        window_begin(window, 1, 0);
    for (; self->next_row < PQntuples(self->rows); self->next_row++) {
        if (!publisher_has_room(publisher))
            return PULL_MORE;
        for (int i = 0; i < columns; i++)
            row[i] = db_slice(self->rows, self->next_row, i);
        struct offer offer = {self->outbox, row,
                              .tag = db_number(self->rows, self->next_row, columns)};
        struct error fault;
        int bad = encoding_convert(self->encoding, &offer.row, (size_t)columns);
        if (bad >= 0) {
            encoding_explain(self->encoding, outbox_column(self->outbox, bad)->name, &fault);
            offer.fault = &fault;
        }
        if (window_count(window))
            publisher_offer(publisher, &offer);
    }
    window_commit(window, 2);
    return PULL_END;
}

/* A row whose time was moved later is in the batch too, and the checkpoint records it anew. */
static bool record(struct source *source, struct db *db, const struct checkpoint *batch,
                   struct error *err)
{
    const struct state *state = &((struct due_rows *)source)->session->state;
    g_autoptr(GString) numbers = g_string_new("{}");
    for (size_t i = 0; i < batch->count; i++)
        sql_array_add(numbers, slice_of(number_text(batch->events[i]->tag).text));
    if (!state_guard(db, state, err))
        return false;
    return waiting_remove(db, numbers->str, err);
}

/* The stream's checkpoints watch the tables. Having a check at all makes a checkpoint defer a mark
 * that fails, so that the rows are not published again. */
static bool check_nothing(void *context G_GNUC_UNUSED, struct db *db G_GNUC_UNUSED,

                          bool *is_stale G_GNUC_UNUSED, struct error *err G_GNUC_UNUSED)
{
    return true;
}

static bool load_encoding(struct due_rows *self, struct error *err)
{
    if (!encoding_load(self->db, &self->encoding, err))
        return false;
    if (!self->encoding)
        return true;
    self->unconverted = db_open(self->session->config, DB_DIRECT, err);
    return self->unconverted && encoding_attach(self->encoding, self->unconverted, err);
}

struct due_rows *due_rows_open(const struct session *session,
                               bool (*tend)(void *context, struct error *err), void *context,
                               struct error *err)
{
    struct due_rows *self = g_new(struct due_rows, 1);
    *self = (struct due_rows){
        .source = {.pull = pull, .record = record, .fd = -1, .checks = ROW_CHECK_DUE},
        .session = session,
        .db = db_open(session->config, DB_POOLED, err),
    };
    struct publisher_plan plan = session_publisher_plan(session, self->db);
    plan.target.check = check_nothing;
    plan.tend = tend;
    plan.context = context;
    if (self->db && load_encoding(self, err) &&
        exactly_once_plan(&self->exactly_once, session, EXACTLY_ONCE_DUE_ROWS, &plan, err))
        self->publisher = publisher_new(&plan, err);
    if (self->publisher)
        return self;
    due_rows_close(self);
    return NULL;
}

void due_rows_close(struct due_rows *self)
{
    g_clear_pointer(&self->publisher, publisher_free);
    g_clear_pointer(&self->db, db_close);
    g_clear_pointer(&self->unconverted, db_close);
    g_clear_pointer(&self->encoding, encoding_free);
    g_free(self);
}

bool due_rows_publish(struct due_rows *self, struct db *db, const struct outbox *outbox,
                      struct error *err)
{
    g_autoptr(PGresult) rows =
        waiting_read_due(self->unconverted ? self->unconverted : db,
                         encoding_charset(self->encoding), self->session->state.name, outbox, err);
    if (!rows) {
        self->is_stale = strcmp(err->sqlstate, "42P01") == 0 || strcmp(err->sqlstate, "42703") == 0;
        if (self->is_stale)
            err->kind = ERROR_TRANSIENT;
        return false;
    }
    if (PQntuples(rows) == 0)
        return true;
    self->outbox = outbox;
    self->rows = rows;
    self->next_row = 0;
    if (!publisher_run(self->publisher, &self->source, err))
        return false;
    self->is_stale = publisher_is_stale(self->publisher);
    if (self->is_stale)
        return FAIL(err, ERROR_TRANSIENT, "could not mark the due rows of %s", outbox->name);
    return true;
}

bool due_rows_are_stale(const struct due_rows *self)
{
    return self->is_stale;
}
