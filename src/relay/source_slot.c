#include "relay/source_slot.h"

#include "base/clock.h"
#include "base/text.h"
#include "relay/pipeline.h"
#include "replication/decoder.h"
#include "replication/slot.h"
#include "replication/stream.h"

enum {
    STATUS_MS = 1000,
    BURST_MESSAGES = 512,
    /* A commit that the server sends later than this is part of a backlog. */
    LIVE_US = 100000,
};

struct slot_source {
    struct source source;
    struct slot_plan plan;
    struct db *replication;
    struct stream stream;
    struct decoder_table table;
    struct decoder *decoder;
    struct origin origin; /* of the transaction being read */
    int64_t epoch;
    lsn_t confirmed_lsn;
    int64_t status_ms;
    int64_t silent_since_ms; /* 0 unless the last read found nothing */
    bool stalled;
};

static bool describe_table(struct slot_source *self, struct db *db, struct error *err)
{
    const struct outbox *outbox = self->plan.outbox;
    const struct table *table = outbox->table;
    /* A publication may once have named the partitions instead of their root. */
    g_autoptr(PGresult) members =
        db_query(db, err, "SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid)",
                 number_text(table->oid).text);
    if (!members)
        return false;
    uint32_t *oids = g_new(uint32_t, PQntuples(members));
    for (int i = 0; i < PQntuples(members); i++)
        oids[i] = (uint32_t)db_number(members, i, 0);
    struct decoder_column *columns = g_new(struct decoder_column, table->column_count);
    for (int i = 0; i < table->column_count; i++) {
        columns[i] =
            (struct decoder_column){table->columns[i].name, table->columns[i].type == TYPE_BYTEA,
                                    i == outbox->layout.id || i == outbox->layout.payload};
    }
    self->table = (struct decoder_table){table->schema, table->name,
                                         oids,          (size_t)PQntuples(members),
                                         columns,       (size_t)table->column_count};
    return true;
}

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
    error_prefix(err, "the stream from slot \"%s\" ended", self->plan.slot);
    return PULL_FAILED;
}

/* A stream with nothing to say still answers each status message. */
static enum pull check_silence(struct slot_source *self, struct error *err)
{
    int64_t now_ms = clock_ms();
    if (!self->silent_since_ms)
        self->silent_since_ms = now_ms;
    self->stalled = now_ms - self->silent_since_ms > self->plan.stall_timeout_ms;
    if (!self->stalled)
        return PULL_EMPTY;
    error_set(err, ERROR_TRANSIENT, "the stream from slot \"%s\" has stalled: nothing came for %s",
              self->plan.slot, duration_text(self->plan.stall_timeout_ms).text);
    return PULL_FAILED;
}

static enum pull take_data(struct slot_source *self, struct pipeline *pipeline,
                           const struct stream_message *message, struct error *err)
{
    struct window *window = pipeline_window(pipeline);
    struct change change = self->decoder->decode(self->decoder, message->data);
    switch (change.kind) {
    case CHANGE_BEGIN:
        if (self->plan.until_lsn && change.lsn > self->plan.until_lsn) {
            window_keepalive(window, change.lsn, change.commit_us);
            return PULL_END;
        }
        self->origin = (struct origin){change.lsn, change.commit_us, change.xid,
                                       message->sent_us - change.commit_us < LIVE_US};
        window_begin(window, change.lsn, change.commit_us);
        break;
    case CHANGE_INSERT:
        if (window_count(window))
            pipeline_offer(pipeline, change.row, self->origin, 0);
        break;
    case CHANGE_COMMIT:
        window_commit(window, change.lsn);
        break;
    case CHANGE_NONE:
        break;
    case CHANGE_INCOMPLETE:
        error_set(err, ERROR_GAP, "a row committed at %s was logged without column \"%s\"",
                  lsn_text(self->origin.commit_lsn).text, change.lacking);
        return PULL_FAILED;
    case CHANGE_MALFORMED:
        error_set(err, ERROR_OPERATOR, "%s sent a message that cannot be read, after %s",
                  self->plan.plugin, lsn_text(window_head(window).done_lsn).text);
        return PULL_FAILED;
    }
    return PULL_MORE;
}

static enum pull pull(struct source *source, struct pipeline *pipeline, struct error *err)
{
    struct slot_source *self = (struct slot_source *)source;
    struct window *window = pipeline_window(pipeline);
    enum pull pulled = PULL_MORE;
    for (int i = 0; i < BURST_MESSAGES && pulled == PULL_MORE && pipeline_has_room(pipeline); i++) {
        if (self->plan.until_lsn && window_head(window).done_lsn > self->plan.until_lsn)
            return PULL_END;
        struct stream_message message = stream_read(&self->stream);
        if (message.event == STREAM_EMPTY)
            return check_silence(self, err);
        self->silent_since_ms = 0;
        if (message.event == STREAM_DATA) {
            pulled = take_data(self, pipeline, &message, err);
        } else if (message.event == STREAM_KEEPALIVE) {
            window_keepalive(window, message.lsn, message.sent_us);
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

static bool record(struct source *source, struct db *db, const struct batch *batch,
                   struct error *err)
{
    const struct slot_source *self = (struct slot_source *)source;
    const struct position *at = &batch->position;
    return db_exec(db, err, "SELECT walpost.advance($1, $2, $3, $4, $5, $6)", self->plan.slot,
                   number_text(self->epoch).text, lsn_text(at->done_lsn).text,
                   lsn_text(at->commit_lsn).text, number_text((int64_t)at->ordinal).text,
                   time_text(at->time_us).text);
}

static bool send_status(struct slot_source *self)
{
    self->status_ms = clock_ms();
    bool silent = self->silent_since_ms && self->status_ms - self->silent_since_ms >= STATUS_MS / 2;
    return stream_send_status(&self->stream, self->confirmed_lsn, g_get_real_time(), silent);
}

static void confirm(struct source *source, const struct batch *batch)
{
    struct slot_source *self = (struct slot_source *)source;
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
    if (self->decoder)
        self->decoder->free(self->decoder);
    g_free((void *)self->table.oids);
    g_free((void *)self->table.columns);
    g_free(self);
}

struct source *source_slot_open(struct db *replication, struct db *db, const struct slot_plan *plan,
                                struct error *err)
{
    struct slot_source *self = g_new(struct slot_source, 1);
    *self = (struct slot_source){
        .source =
            {pull, NULL, confirm, close_source, {plan->start_lsn}, PQsocket(replication->conn)},
        .plan = *plan,
        .replication = replication,
        .stream = {replication->conn},
    };
    GUARD(source_close) struct source *source = &self->source;
    if (!describe_table(self, db, err))
        return NULL;
    self->decoder = strcmp(plan->plugin, "wal2json") == 0
                        ? wal2json_new(&self->table)
                        : pgoutput_new(&self->table, plan->publication);
    g_autofree char *start =
        slot_start_command(plan->slot, plan->start_lsn, self->decoder->options);
    /* The timeout frees the slot for a standby when this process freezes or its host is lost. */
    if (db_exec(replication, err, "SET wal_sender_timeout = '10s'") &&
        db_exec(replication, err, start))
        return g_steal_pointer(&source);
    error_prefix(err, "could not stream from slot \"%s\"", plan->slot);
    return NULL;
}

void source_slot_resume(struct source *source, struct position start, int64_t epoch)
{
    struct slot_source *self = (struct slot_source *)source;
    source->start = start;
    source->record = record;
    self->epoch = epoch;
    self->confirmed_lsn = start.done_lsn;
}

lsn_t source_slot_confirmed(const struct source *source)
{
    return ((const struct slot_source *)source)->confirmed_lsn;
}

bool source_slot_stalled(const struct source *source)
{
    return ((const struct slot_source *)source)->stalled;
}
