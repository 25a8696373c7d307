#include "publish/source_slot.h"

#include "base/clock.h"
#include "base/text.h"
#include "publish/publisher.h"
#include "replication/slot.h"

enum {
    STATUS_MS = 900,
    FAR_BEHIND_US = 2000000,
    PAUSE_EVERY_MS = 5000,
};

struct slot_source {
    struct source source;
    struct decoding decoding;
    struct db *replication;
    struct stream stream;
    record_fn *record;
    void *context;
    lsn_t confirmed_lsn;
    int64_t status_ms;
    int64_t silent_since_ms; /* 0 unless the last read found nothing */
    bool stalled;
    int64_t pause_due_ms; /* 0 is never */
};

static enum pull explain_end(struct slot_source *self, struct error *err)
{
    PGconn *conn = self->replication->conn;
    g_autoptr(PGresult) result = PQisBusy(conn) ? NULL : PQgetResult(conn);
    if (result && PQresultStatus(result) != PGRES_FATAL_ERROR)
        error_set(err, ERROR_TRANSIENT, "the server is shutting down");
    else
        db_explain(self->replication, result, err);
    if (strcmp(err->sqlstate, "54000") == 0)
        error_hint(err, "a row is too large for the plugin; delete or shrink it, then run `walpost "
                        "drop --force` and `walpost init`");
    error_prefix(err, "the stream from slot \"%s\" ended", self->decoding.plan.slot);
    return PULL_FAILED;
}

/* A stream with nothing to say still answers a status message that asks for a reply. */
static enum pull check_silence(struct slot_source *self, struct error *err)
{
    int64_t now_ms = clock_ms();
    if (!self->silent_since_ms)
        self->silent_since_ms = now_ms;
    self->stalled = now_ms - self->silent_since_ms > self->decoding.plan.stall_timeout_ms;
    if (!self->stalled)
        return PULL_EMPTY;
    error_set(err, ERROR_TRANSIENT, "the stream from slot \"%s\" has stalled: nothing came for %s",
              self->decoding.plan.slot, duration_text(self->decoding.plan.stall_timeout_ms).text);
    return PULL_FAILED;
}

static bool pauses(struct slot_source *self)
{
    if (!self->pause_due_ms || self->decoding.in_transaction ||
        self->decoding.late_us < FAR_BEHIND_US || clock_ms() < self->pause_due_ms)
        return false;
    self->decoding.late_us = 0;
    self->pause_due_ms = clock_ms() + PAUSE_EVERY_MS;
    return true;
}

static enum pull pull(struct source *source, struct publisher *publisher, struct error *err)
{
    struct slot_source *self = (struct slot_source *)source;
    enum pull pulled = PULL_MORE;
    for (int i = 0; i < BURST_MESSAGES && pulled == PULL_MORE && publisher_has_room(publisher);
         i++) {
        if (pauses(self))
            return PULL_END;
        struct stream_message message = stream_read(&self->stream);
        if (message.event == STREAM_EMPTY)
            return check_silence(self, err);
        self->silent_since_ms = 0;
        if (message.event == STREAM_DATA || message.event == STREAM_KEEPALIVE) {
            pulled = decoding_take(&self->decoding, publisher, &message, err);
        } else if (message.event == STREAM_ENDED) {
            pulled = explain_end(self, err);
        } else {
            error_set(err, ERROR_TRANSIENT, "the server broke the replication protocol");
            pulled = PULL_FAILED;
        }
    }
    stream_clear(&self->stream);
    return pulled;
}

static bool write_record(struct source *source, struct db *db, const struct checkpoint *batch,
                         struct error *err)
{
    const struct slot_source *self = (struct slot_source *)source;
    return self->record(self->context, db, batch, err);
}

static bool send_status(struct slot_source *self)
{
    self->status_ms = clock_ms();
    bool silent = self->silent_since_ms && self->status_ms - self->silent_since_ms >=
                                               self->decoding.plan.stall_timeout_ms / 6;
    return stream_send_status(&self->stream, self->confirmed_lsn, g_get_real_time(), silent);
}

static void confirm(struct source *source, const struct checkpoint *batch)
{
    struct slot_source *self = (struct slot_source *)source;
    source->start = batch->position;
    if (batch->position.done_lsn > self->confirmed_lsn) {
        self->confirmed_lsn = batch->position.done_lsn;
        send_status(self); /* a lost connection shows at the next read or status */
    }
}

bool source_slot_tend(struct source *source, struct error *err)
{
    struct slot_source *self = (struct slot_source *)source;
    if (clock_ms() - self->status_ms < STATUS_MS || send_status(self))
        return true;
    db_explain(self->replication, NULL, err);
    return false;
}

static void close_source(struct source *source)
{
    struct slot_source *self = (struct slot_source *)source;
    stream_clear(&self->stream);
    decoding_clear(&self->decoding);
    g_free(self);
}

struct source *source_slot_open(struct db *replication, struct db *db, const struct slot_plan *plan,
                                struct error *err)
{
    struct slot_source *self = g_new(struct slot_source, 1);
    *self = (struct slot_source){
        .source = {pull,
                   NULL,
                   confirm,
                   close_source,
                   {plan->start_lsn},
                   PQsocket(replication->conn),
                   ROW_CHECK_ALL},
        .replication = replication,
        .stream = {replication->conn},
    };
    GUARD(source_close) struct source *source = &self->source;
    if (!decoding_open(&self->decoding, db, plan, err) ||
        !decoding_attach(&self->decoding, replication, err))
        return NULL;
    g_autofree char *start =
        slot_start_command(plan->slot, plan->start_lsn, self->decoding.decoder->options);
    /* The timeout frees the slot for a standby when this process freezes or its host is lost. */
    if (db_exec(replication, err, "SET wal_sender_timeout = '10s'") &&
        db_exec(replication, err, start))
        return g_steal_pointer(&source);
    error_prefix(err, "could not stream from slot \"%s\"", plan->slot);
    return NULL;
}

void source_slot_resume(struct source *source, struct position start, record_fn *record,
                        void *context)
{
    struct slot_source *self = (struct slot_source *)source;
    source->start = start;
    source->record = write_record;
    self->record = record;
    self->context = context;
    self->confirmed_lsn = start.done_lsn;
    self->pause_due_ms = clock_ms() + PAUSE_EVERY_MS / 5;
}

struct decoding *source_slot_decoding(struct source *source)
{
    return &((struct slot_source *)source)->decoding;
}

lsn_t source_slot_confirmed(const struct source *source)
{
    return ((const struct slot_source *)source)->confirmed_lsn;
}

bool source_slot_stalled(const struct source *source)
{
    return ((const struct slot_source *)source)->stalled;
}
