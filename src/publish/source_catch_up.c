#include "publish/source_catch_up.h"

#include "base/clock.h"
#include "base/text.h"
#include "publish/publisher.h"
#include "replication/bulk_read.h"

enum {
    MOST_COPIES = 2,
    /* Stretches start small, so that events flow soon, and double up to relay.catch_up, because
     * each one makes the server read some earlier WAL again. */
    FIRST_STRETCH_BYTES = 8 << 20,
    LEAST_STRETCH_BYTES = 1 << 20,
    /* Until an answer has shown the size of the messages, they are taken to be large. */
    FIRST_MESSAGE_BYTES = 20 << 10,
    MOST_GROWTH = 16,
    MESSAGE_OVERHEAD_BYTES = 32, /* in the server's temporary file */
    WORTHWHILE_BYTES = 32 << 20,
    /* The relay's slot lets go of WAL only between rounds. */
    ROUND_STRETCHES = 16,
};

struct copy {
    struct db *db;
    char slot[64];
    struct bulk_read bulk_read;
    lsn_t from_lsn, to_lsn; /* its stretch, which may take several answers */
    uint64_t decoded_bytes; /* of that stretch */
};

struct catch_up_source {
    struct source source;
    struct source *stream;
    struct decoding *decoding;
    struct copy copies[MOST_COPIES];
    int copy_count, turn;
    lsn_t asked_lsn, end_lsn;
    lsn_t stretch_bytes;
    uint64_t most_messages;  /* in one answer */
    int64_t silent_since_ms; /* 0 unless the last read found nothing */
    bool failed;
};

bool catch_up_plan(struct db *db, struct source *stream, struct catch_up *plan, struct error *err)
{
    const struct slot_plan *slot = &source_slot_decoding(stream)->plan;
    lsn_t most_bytes = (lsn_t)slot->config->relay.catch_up_bytes * ROUND_STRETCHES;
    *plan = (struct catch_up){0};
    /* Only a stream waits until the standbys in synchronized_standby_slots have a commit. */
    g_autoptr(PGresult) server = db_query(
        db, err,
        "SELECT pg_current_wal_flush_lsn(),"
        " current_setting('max_replication_slots')::int - count(*),"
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

static lsn_t budget_bytes(const struct catch_up_source *self)
{
    return (lsn_t)self->decoding->plan.config->relay.catch_up_bytes;
}

static bool ask(struct catch_up_source *self, struct copy *copy, struct error *err)
{
    if (bulk_read_request(&copy->bulk_read, copy->slot, copy->from_lsn, copy->to_lsn,
                          (int32_t)CLAMP(self->most_messages, 1, G_MAXINT32),
                          self->decoding->decoder->options))
        return true;
    db_explain(copy->db, NULL, err);
    return false;
}

static bool ask_for_next_stretch(struct catch_up_source *self, struct copy *copy, struct error *err)
{
    if (self->asked_lsn == self->end_lsn)
        return true;
    self->stretch_bytes = MIN(self->stretch_bytes, budget_bytes(self));
    copy->from_lsn = self->asked_lsn;
    copy->to_lsn = MIN(copy->from_lsn + self->stretch_bytes, self->end_lsn);
    copy->decoded_bytes = 0;
    self->asked_lsn = copy->to_lsn;
    self->stretch_bytes *= 2;
    return ask(self, copy, err);
}

/* The server keeps a whole answer in a temporary file. The WAL holds rows compressed, so an answer
 * can be many times the size of its stretch, and the next requests are sized by the last answer. */
static void fit_to_budget(struct catch_up_source *self, struct copy *copy)
{
    const struct bulk_read *answer = &copy->bulk_read;
    if (answer->messages == 0)
        return;
    uint64_t bytes = answer->bytes + answer->messages * MESSAGE_OVERHEAD_BYTES;
    copy->decoded_bytes += bytes;
    self->most_messages =
        MIN(budget_bytes(self) / (bytes / answer->messages), self->most_messages * MOST_GROWTH);
    if (!bulk_read_is_whole(answer))
        return;
    /* With a quarter to spare, the limit on messages rarely has to cut a stretch in two. */
    double share = 0.75 * (double)budget_bytes(self) / (double)copy->decoded_bytes;
    lsn_t fitting = (lsn_t)(MIN(share, 2) * (double)(copy->to_lsn - copy->from_lsn));
    if (share < 2)
        self->stretch_bytes = MAX(fitting, LEAST_STRETCH_BYTES);
}

/* The server sends nothing while it decodes a stretch, so a frozen backend looks like a slow one.
 * The stream, which does show signs of life, is the better choice in both cases. */
static enum pull check_silence(struct catch_up_source *self, const struct copy *copy)
{
    int64_t limit_ms = self->decoding->plan.stall_timeout_ms;
    if (!self->silent_since_ms)
        self->silent_since_ms = clock_ms();
    if (clock_ms() - self->silent_since_ms <= limit_ms)
        return PULL_EMPTY;
    struct error cause;
    error_set(&cause, ERROR_TRANSIENT, "nothing came from server process %d for %s",
              PQbackendPID(copy->db->conn), duration_text(limit_ms).text);
    error_hint(&cause, "its temporary slot \"%s\" holds WAL until that process ends", copy->slot);
    return give_up(self, &cause);
}

static enum pull finish_answer(struct catch_up_source *self, struct publisher *publisher,
                               const struct stream_message *end, struct error *err)
{
    struct copy *copy = &self->copies[self->turn];
    struct error cause;
    fit_to_budget(self, copy);
    if (!bulk_read_is_whole(&copy->bulk_read))
        return ask(self, copy, &cause) ? PULL_MORE : give_up(self, &cause);
    enum pull pulled = decoding_take(self->decoding, publisher, end, err);
    if (pulled != PULL_MORE)
        return pulled;
    if (end->lsn == self->end_lsn)
        return PULL_END;
    if (!ask_for_next_stretch(self, copy, &cause))
        return give_up(self, &cause);
    self->turn = (self->turn + 1) % self->copy_count;
    return PULL_MORE;
}

static enum pull pull(struct source *source, struct publisher *publisher, struct error *err)
{
    struct catch_up_source *self = (struct catch_up_source *)source;
    enum pull pulled = self->failed ? PULL_END : PULL_MORE;
    for (int i = 0; i < BURST_MESSAGES && pulled == PULL_MORE && publisher_has_room(publisher);
         i++) {
        struct copy *copy = &self->copies[self->turn];
        source->fd = PQsocket(copy->db->conn);
        struct stream_message message = bulk_read_read(&copy->bulk_read);
        if (message.event == STREAM_EMPTY)
            return check_silence(self, copy);
        self->silent_since_ms = 0;
        if (message.event == STREAM_DATA) {
            pulled = decoding_take(self->decoding, publisher, &message, err);
        } else if (message.event == STREAM_KEEPALIVE) {
            pulled = finish_answer(self, publisher, &message, err);
        } else {
            struct error cause;
            db_explain(copy->db, copy->bulk_read.failure, &cause);
            pulled = give_up(self, &cause);
        }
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

/* A transaction is always decoded whole, so only this limit stops one that is far over the budget.
 * It takes a privilege, and a lower limit that the administrator has set stays. */
static bool limit_temporary_files(struct catch_up_source *self, struct db *db, struct error *err)
{
    const char *may_set = PQserverVersion(db->conn) >= 150000
                              ? "has_parameter_privilege('temp_file_limit', 'SET')"
                              : "current_setting('is_superuser')::boolean";
    g_autofree char *sql = g_strdup_printf(
        "SELECT set_config(name, $1::bigint::text, false) FROM pg_settings"
        " WHERE name = 'temp_file_limit' AND setting::bigint NOT BETWEEN 0 AND $1 AND %s",
        may_set);
    return db_exec(db, err, sql, number_text((int64_t)(2 * budget_bytes(self) / 1024)).text);
}

static bool open_copy(struct catch_up_source *self, struct copy *copy, struct publisher *publisher,
                      struct error *err)
{
    copy->db = db_open(self->decoding->plan.config, DB_DIRECT, err);
    if (!copy->db)
        return false;
    if (!decoding_attach(self->decoding, copy->db, err))
        return false;
    copy->db->keep_waiting = publisher_keep_waiting;
    copy->db->context = publisher;
    copy->bulk_read.stream.conn = copy->db->conn;
    g_snprintf(copy->slot, sizeof copy->slot, "walpost_catching_up_%d",
               PQbackendPID(copy->db->conn));
    /* The limits end the copy, and free what it holds, when nobody reads it any more. One of them
     * needs a transaction, which holds no snapshot between its statements. */
    if (!db_exec(copy->db, err,
                 "SET statement_timeout = 0; SET standard_conforming_strings = on;"
                 "SET tcp_user_timeout = '1min'; SET idle_in_transaction_session_timeout = '1min';"
                 "BEGIN ISOLATION LEVEL READ COMMITTED"))
        return false;
    if (!limit_temporary_files(self, copy->db, err) ||
        !db_exec(copy->db, err, "SELECT pg_copy_logical_replication_slot($1, $2, true)",
                 self->decoding->plan.slot, copy->slot))
        return false;
    return ask_for_next_stretch(self, copy, err);
}

struct source *source_catch_up_open(struct source *stream, struct catch_up plan,
                                    struct publisher *publisher)
{
    struct catch_up_source *self = g_new(struct catch_up_source, 1);
    *self = (struct catch_up_source){
        .source = {pull, record, settled, close_source, stream->start, -1, stream->checks},
        .stream = stream,
        .decoding = source_slot_decoding(stream),
        .copy_count = plan.copies,
        .asked_lsn = stream->start.done_lsn,
        .end_lsn = plan.end_lsn,
        .stretch_bytes = FIRST_STRETCH_BYTES,
    };
    self->most_messages = budget_bytes(self) / FIRST_MESSAGE_BYTES;
    for (int i = 0; i < plan.copies && !self->failed; i++) {
        struct error cause;
        if (!open_copy(self, &self->copies[i], publisher, &cause))
            give_up(self, &cause);
    }
    return &self->source;
}
