#include "publish/source_catch_up.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "publish/publisher.h"
#include "publish/slot_copy.h"

enum {
    MOST_COPIES = 2,
    WORTHWHILE_BYTES = 32 << 20,
    /* The relay's slot lets go of WAL only between rounds. */
    ROUND_STRETCHES = 16,
    LARGEST_WAL_PAGE_BYTES = 64 << 10,
    OBJECTION_PAUSE_MS = 60000,
    FAILURE_PAUSE_MS = 600000, /* after a round that got nowhere */
};

/* The copies take turns. When one has decoded its stretch and begins to answer, the other takes
 * over from where that one stands. Where they overlap, it starts sooner, from where that one was
 * asked to end. */
struct catch_up_source {
    struct source source;
    struct source *stream;
    struct decoding *decoding;
    struct slot_copy copies[MOST_COPIES];
    int copy_count, turn;
    struct catch_up_facts facts;
    lsn_t end_lsn;
    lsn_t from_lsn, to_lsn;  /* of the answer being read; the second is 0 until it is known */
    int64_t silent_since_ms; /* 0 unless the last read found nothing */
    bool has_read, has_objected, has_failed;
    bool is_asked;       /* for an answer, after the one being read if `to_lsn` is known */
    bool is_overlapping; /* both copies have been asked, and the later has not been read */
};

bool catch_up_plan(struct db *db, struct source *stream, struct catch_up *plan, struct error *err)
{
    const struct slot_plan *slot = &source_slot_decoding(stream)->plan;
    uint64_t budget_bytes = (uint64_t)slot->config->relay.catch_up_bytes;
    *plan = (struct catch_up){0};
    /* Only a stream waits until the standbys in synchronized_standby_slots have a commit. The last
     * column says that an open transaction is nearly as old as all that the slot holds. */
    g_autoptr(PGresult) server =
        db_query(db, err,
                 "SELECT pg_current_wal_flush_lsn(), current_setting('max_replication_slots')::int"
                 " - (SELECT count(*) FROM pg_replication_slots),"
                 " current_setting('synchronized_standby_slots', true) <> '', restart_lsn,"
                 " age(pg_snapshot_xmin(pg_current_snapshot())::xid) > 0.75 * age(catalog_xmin)"
                 " FROM pg_replication_slots WHERE slot_name = $1",
                 slot->slot);
    if (!server)
        return false;
    if (PQntuples(server) == 0)
        return true;
    lsn_t from = stream->start.done_lsn;
    lsn_t end = MIN(db_lsn(server, 0, 0), slot->until_lsn ? slot->until_lsn + 1 : UINT64_MAX);
    int spare = (int)db_number(server, 0, 1) - 1; /* one is left for others */
    if (budget_bytes == 0 || spare <= 0 || db_bool(server, 0, 2) || end <= from + WORTHWHILE_BYTES)
        return true;
    struct catch_up_facts facts = {budget_bytes, end - from, from - MIN(db_lsn(server, 0, 3), from),
                                   .is_pinned = db_bool(server, 0, 4)};
    const char *objection = catch_up_next_step(facts).objection;
    if (objection)
        log_debug("the stream is quicker than reading in bulk: %s", objection);
    else
        *plan = (struct catch_up){MIN(end, from + budget_bytes * ROUND_STRETCHES),
                                  MIN(spare, MOST_COPIES)};
    return true;
}

static enum pull give_up(struct catch_up_source *self, struct error *cause)
{
    error_prefix(cause, "could not catch up through a copy of the slot, so the stream goes on");
    if (!stop_requested())
        log_failure(LOG_WARNING, cause);
    self->has_failed = true;
    return PULL_END;
}

/* `from` is where the stretch begins; the copy stands there unless `is_behind`. */
static bool request(struct catch_up_source *self, struct slot_copy *copy, lsn_t from,
                    bool is_behind, struct catch_up_step step, struct error *err)
{
    /* The server ends an answer by where a record ends, and begins one by where it starts. An LSN
     * in a page's header is between the two, and would put a commit into both. */
    lsn_t pages = (from + step.stretch_bytes - 1) / LARGEST_WAL_PAGE_BYTES + 1;
    copy->asked_lsn = MIN(pages * LARGEST_WAL_PAGE_BYTES, self->end_lsn);
    if (bulk_read_request(&copy->bulk_read, copy->slot, is_behind ? from : 0, copy->asked_lsn,
                          step.most_messages, self->decoding->decoder->options))
        return true;
    db_explain(copy->db, NULL, err);
    return false;
}

/* Has `next` decode on from where `last` stands, unless the round ends there. */
static bool ask(struct catch_up_source *self, const struct slot_copy *last, struct slot_copy *next,
                lsn_t *lsn, struct error *err)
{
    self->is_asked = false;
    if (!slot_copy_look(last, next->db, lsn, &self->facts, err))
        return false;
    *lsn = MIN(*lsn, self->end_lsn);
    if (*lsn == self->end_lsn)
        return true;
    self->facts.left_bytes = self->end_lsn - *lsn;
    struct catch_up_step step = catch_up_next_step(self->facts);
    if (step.objection) {
        log_info("the stream is quicker from %s on: %s", lsn_text(*lsn).text, step.objection);
        self->has_objected = true;
        return true;
    }
    if (next != last && !slot_copy_renew(next, last->slot, err))
        return false;
    self->is_asked = request(self, next, *lsn, false, step, err);
    return self->is_asked;
}

/* Has `idle` decode the stretch after that of `busy`, where that pays. */
static bool overlap(struct catch_up_source *self, const struct slot_copy *busy,
                    struct slot_copy *idle, struct error *err)
{
    if (idle == busy || busy->asked_lsn == self->end_lsn || busy->asked_lsn <= self->from_lsn)
        return true;
    struct catch_up_facts facts = self->facts;
    facts.left_bytes = self->end_lsn - busy->asked_lsn;
    facts.reread_bytes += busy->asked_lsn - self->from_lsn;
    if (!catch_up_should_overlap(facts))
        return true;
    log_debug("decoding two stretches at once from %s", lsn_text(self->from_lsn).text);
    self->is_overlapping = true;
    return request(self, idle, busy->asked_lsn, true, catch_up_next_step(facts), err);
}

/* The answer of `copy` has been read. If its limit on messages cut it short, the answer that
 * overlapped it begins too late, and the round ends here. */
static bool end_overlap(struct catch_up_source *self, const struct slot_copy *copy,
                        struct error *err)
{
    self->is_overlapping = false;
    if (!slot_copy_look(copy, copy->db, &self->to_lsn, &self->facts, err))
        return false;
    self->to_lsn = MIN(self->to_lsn, self->end_lsn);
    self->is_asked = self->to_lsn >= copy->asked_lsn;
    if (!self->is_asked)
        log_debug("the stretch was cut short at %s", lsn_text(self->to_lsn).text);
    return true;
}

static enum pull give_up_waiting(struct catch_up_source *self, const struct slot_copy *copy)
{
    struct error cause;
    error_set(&cause, ERROR_TRANSIENT, "nothing came from server process %d for %s",
              PQbackendPID(copy->db->conn),
              duration_text(self->decoding->plan.stall_timeout_ms).text);
    error_hint(&cause, "its temporary slot \"%s\" holds WAL until that process ends", copy->slot);
    return give_up(self, &cause);
}

/* The server sends nothing while it decodes a stretch, so a frozen backend looks like a slow one.
 * The stream, which does show signs of life, is the better choice in both cases. */
static enum pull check_silence(struct catch_up_source *self, const struct slot_copy *copy)
{
    if (!self->silent_since_ms)
        self->silent_since_ms = clock_ms();
    if (clock_ms() - self->silent_since_ms <= self->decoding->plan.stall_timeout_ms)
        return PULL_EMPTY;
    return give_up_waiting(self, copy);
}

static enum pull give_up_on(struct catch_up_source *self, const struct slot_copy *copy,
                            struct error *cause)
{
    return copy->db->given_up ? give_up_waiting(self, copy) : give_up(self, cause);
}

/* `message` is data, or the keepalive that ends the answer. */
static enum pull take(struct catch_up_source *self, struct publisher *publisher,
                      struct stream_message *message, struct error *err)
{
    struct slot_copy *copy = &self->copies[self->turn];
    int next_turn = (self->turn + 1) % self->copy_count;
    bool is_end = message->event == STREAM_KEEPALIVE;
    /* With only one copy, the next request starts these counts anew. */
    struct catch_up_sample sample = {0, copy->bulk_read.messages, copy->bulk_read.bytes};
    struct error cause;
    struct slot_copy *next = &self->copies[next_turn];
    if (is_end && self->is_overlapping && !end_overlap(self, copy, &cause))
        return give_up_on(self, copy, &cause);
    bool next_is_free = next == copy ? is_end : !self->is_overlapping;
    if (!self->to_lsn && next_is_free && !ask(self, copy, next, &self->to_lsn, &cause))
        return give_up_on(self, next, &cause);
    if (!is_end) {
        self->has_read = true;
        return decoding_take(self->decoding, publisher, message, err);
    }
    sample.wal_bytes = self->to_lsn - self->from_lsn;
    self->facts.sample = sample;
    message->lsn = self->to_lsn;
    self->from_lsn = self->to_lsn;
    self->to_lsn = 0;
    self->turn = next_turn;
    enum pull pulled = decoding_take(self->decoding, publisher, message, err);
    if (pulled != PULL_MORE)
        return pulled;
    if (!self->is_asked)
        return PULL_END;
    return overlap(self, next, copy, &cause) ? PULL_MORE : give_up(self, &cause);
}

static enum pull pull(struct source *source, struct publisher *publisher, struct error *err)
{
    struct catch_up_source *self = (struct catch_up_source *)source;
    bool has_answer = !self->has_failed && (self->is_asked || self->to_lsn);
    enum pull pulled = has_answer ? PULL_MORE : PULL_END;
    for (int i = 0; i < BURST_MESSAGES && pulled == PULL_MORE && publisher_has_room(publisher);
         i++) {
        struct slot_copy *copy = &self->copies[self->turn];
        source->fd = PQsocket(copy->db->conn);
        struct stream_message message = bulk_read_read(&copy->bulk_read);
        if (message.event == STREAM_EMPTY)
            return check_silence(self, copy);
        self->silent_since_ms = 0;
        if (message.event == STREAM_DATA || message.event == STREAM_KEEPALIVE) {
            pulled = take(self, publisher, &message, err);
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
    for (int i = 0; i < self->copy_count; i++)
        slot_copy_clear(&self->copies[i]);
    g_free(self);
}

static bool begin(struct catch_up_source *self, struct publisher *publisher, struct error *err)
{
    struct slot_copy *first = &self->copies[0];
    struct decoding *decoding = self->decoding;
    if (!slot_copy_connect(first, decoding, publisher, err) ||
        !slot_copy_make(first, decoding->plan.slot, self->from_lsn, err) ||
        !slot_copy_sample(first, self->from_lsn, decoding->decoder->options, &self->facts.sample,
                          err) ||
        !ask(self, first, first, &self->from_lsn, err))
        return false;
    if (!self->is_asked || self->copy_count == 1)
        return true;
    return slot_copy_connect(&self->copies[1], decoding, publisher, err);
}

struct source *source_catch_up_open(struct source *stream, struct catch_up plan,
                                    struct publisher *publisher)
{
    struct catch_up_source *self = g_new(struct catch_up_source, 1);
    struct decoding *decoding = source_slot_decoding(stream);
    *self = (struct catch_up_source){
        .source = {pull, record, settled, close_source, stream->start, -1, stream->checks},
        .stream = stream,
        .decoding = decoding,
        .copy_count = plan.copies,
        .facts.budget_bytes = (uint64_t)decoding->plan.config->relay.catch_up_bytes,
        .facts.changes_rows = outboxes_change_rows(decoding->plan.outboxes),
        .end_lsn = plan.end_lsn,
        .from_lsn = stream->start.done_lsn,
    };
    struct error cause;
    if (!begin(self, publisher, &cause))
        give_up(self, &cause);
    return &self->source;
}

struct catch_up_outcome source_catch_up_outcome(const struct source *source)
{
    const struct catch_up_source *self = (const struct catch_up_source *)source;
    struct catch_up_outcome outcome = {
        .stream_is_usable = !self->has_read && (self->has_objected || self->has_failed),
        .pause_ms = self->has_objected ? OBJECTION_PAUSE_MS : 0,
    };
    if (!self->has_objected && position_equal(source->start, self->stream->start))
        outcome.pause_ms = FAILURE_PAUSE_MS;
    return outcome;
}
