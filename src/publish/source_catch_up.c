#include "publish/source_catch_up.h"

#include "base/text.h"
#include "publish/publisher.h"
#include "replication/bulk_read.h"

enum {
    MOST_COPIES = 2,
    /* Stretches start small, so that events flow soon, and double up to relay.catch_up, because
     * each one makes the server read some earlier WAL again. */
    FIRST_STRETCH_BYTES = 8 << 20,
    WORTHWHILE_BYTES = 32 << 20,
    /* The relay's slot lets go of WAL only between rounds. */
    ROUND_STRETCHES = 16,
};

struct copy {
    struct db *db;
    char slot[64];
    struct bulk_read bulk_read;
};

struct catch_up_source {
    struct source source;
    struct source *stream;
    struct decoding *decoding;
    struct copy copies[MOST_COPIES];
    int copy_count, turn;
    lsn_t asked_lsn, end_lsn;
    lsn_t stretch_bytes;
    bool failed;
};

bool catch_up_plan(struct db *db, struct source *stream, struct catch_up *plan, struct error *err)
{
    const struct slot_plan *slot = &source_slot_decoding(stream)->plan;
    lsn_t most_bytes = (lsn_t)slot->outbox->config->relay.catch_up_bytes * ROUND_STRETCHES;
    *plan = (struct catch_up){0};
    /* Only a stream waits until the standbys in synchronized_standby_slots have a commit. */
    g_autoptr(PGresult) server = db_query(
        db, err,
        "SELECT pg_current_wal_flush_lsn(), current_setting('max_replication_slots')::int - "
        "count(*),"
        " current_setting('synchronized_standby_slots', true) <> '' FROM pg_replication_slots");
    if (!server)
        return false;
    lsn_t from = stream->start.done_lsn;
    lsn_t end = MIN(db_lsn(server, 0, 0), slot->until_lsn ? slot->until_lsn + 1 : UINT64_MAX);
    int spare = (int)db_number(server, 0, 1) - 1; /* one is left for others */
    if (most_bytes > 0 && spare > 0 && !db_bool(server, 0, 2) && end > from + WORTHWHILE_BYTES)
        *plan = (struct catch_up){MIN(end, from + most_bytes), MIN(spare, MOST_COPIES)};
    return true;
}

static enum pull give_up(struct catch_up_source *self, struct error *cause)
{
    error_prefix(cause, "could not catch up through a copy of the slot, so the stream goes on");
    log_failure(LOG_WARNING, cause);
    self->failed = true;
    return PULL_END;
}

static bool ask_for_next(struct catch_up_source *self, struct copy *copy, struct error *err)
{
    lsn_t from = self->asked_lsn;
    if (from == self->end_lsn)
        return true;
    lsn_t most_bytes = (lsn_t)self->decoding->plan.outbox->config->relay.catch_up_bytes;
    self->stretch_bytes = MIN(self->stretch_bytes, most_bytes);
    self->asked_lsn = MIN(from + self->stretch_bytes, self->end_lsn);
    self->stretch_bytes *= 2;
    if (bulk_read_request(&copy->bulk_read, copy->slot, from, self->asked_lsn,
                          self->decoding->decoder->options))
        return true;
    db_explain(copy->db, NULL, err);
    return false;
}

static enum pull pull(struct source *source, struct publisher *publisher, struct error *err)
{
    struct catch_up_source *self = (struct catch_up_source *)source;
    struct error cause;
    enum pull pulled = self->failed ? PULL_END : PULL_MORE;
    for (int i = 0; i < BURST_MESSAGES && pulled == PULL_MORE && publisher_has_room(publisher);
         i++) {
        struct copy *copy = &self->copies[self->turn];
        source->fd = PQsocket(copy->db->conn);
        struct stream_message message = bulk_read_read(&copy->bulk_read);
        if (message.event == STREAM_EMPTY)
            return PULL_EMPTY;
        if (message.event != STREAM_DATA && message.event != STREAM_KEEPALIVE) {
            db_explain(copy->db, copy->bulk_read.failure, &cause);
            return give_up(self, &cause);
        }
        pulled = decoding_take(self->decoding, publisher, &message, err);
        if (message.event == STREAM_DATA)
            continue;
        if (message.lsn == self->end_lsn)
            return PULL_END;
        if (!ask_for_next(self, copy, &cause))
            return give_up(self, &cause);
        self->turn = (self->turn + 1) % self->copy_count;
    }
    return pulled;
}

static bool record(struct source *source, struct db *db, const struct checkpoint *batch,
                   struct error *err)
{
    struct source *stream = ((struct catch_up_source *)source)->stream;
    return stream->record(stream, db, batch, err);
}

static void settled(struct source *source, const struct checkpoint *batch)
{
    struct source *stream = ((struct catch_up_source *)source)->stream;
    stream->settled(stream, batch);
}

static void close_source(struct source *source)
{
    struct catch_up_source *self = (struct catch_up_source *)source;
    for (int i = 0; i < self->copy_count; i++) {
        bulk_read_clear(&self->copies[i].bulk_read);
        g_clear_pointer(&self->copies[i].db, db_close);
    }
    g_free(self);
}

static bool open_copy(struct catch_up_source *self, struct copy *copy, struct publisher *publisher,
                      struct error *err)
{
    copy->db = db_open(self->decoding->plan.outbox->config, DB_DIRECT, err);
    if (!copy->db)
        return false;
    copy->db->keep_waiting = publisher_keep_waiting;
    copy->db->context = publisher;
    copy->bulk_read.stream.conn = copy->db->conn;
    g_snprintf(copy->slot, sizeof copy->slot, "walpost_catching_up_%d",
               PQbackendPID(copy->db->conn));
    /* The limits end the copy, and free what it holds, when nobody reads it any more. One of them
     * needs a transaction, which holds no snapshot between its statements. */
    return db_exec(
               copy->db, err,
               "SET statement_timeout = 0; SET standard_conforming_strings = on;"
               "SET tcp_user_timeout = '1min'; SET idle_in_transaction_session_timeout = '1min';"
               "BEGIN ISOLATION LEVEL READ COMMITTED") &&
           db_exec(copy->db, err, "SELECT pg_copy_logical_replication_slot($1, $2, true)",
                   self->decoding->plan.slot, copy->slot) &&
           ask_for_next(self, copy, err);
}

struct source *source_catch_up_open(struct source *stream, struct catch_up plan,
                                    struct publisher *publisher)
{
    struct catch_up_source *self = g_new(struct catch_up_source, 1);
    *self = (struct catch_up_source){
        .source = {pull, record, settled, close_source, stream->start, -1},
        .stream = stream,
        .decoding = source_slot_decoding(stream),
        .copy_count = plan.copies,
        .asked_lsn = stream->start.done_lsn,
        .end_lsn = plan.end_lsn,
        .stretch_bytes = FIRST_STRETCH_BYTES,
    };
    for (int i = 0; i < plan.copies && !self->failed; i++) {
        struct error cause;
        if (!open_copy(self, &self->copies[i], publisher, &cause))
            give_up(self, &cause);
    }
    return &self->source;
}
