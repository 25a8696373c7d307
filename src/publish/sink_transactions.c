#include "publish/sink_transactions.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "kafka/position_topic.h"
#include "kafka/producer.h"
#include "kafka/topic.h"

enum {
    /* A transaction ends with the database transaction in which it has reached this size. */
    TRANSACTION_EVENTS = 10000,
    /* A broker is still writing the last transaction's markers just after its commit, and
     * librdkafka answers that with a pause of 20 ms. */
    COMMIT_GAP_MS = 3,
};

/* The producer's tickets. The position's lie below the events', so no refusal holds them back. */
#define FIRST_EVENT_TICKET (UINT64_C(1) << 62)

struct queued_event {
    uint64_t ticket;
    struct event_digest digest;
    struct message *message; /* until the producer has it */
    bool is_refused;
};

struct transactions_sink {
    struct sink sink;
    struct sink_listener listener;
    const struct exactly_once *relay;
    struct producer_transactions transactions;
    struct producer *producer;
    enum {
        WRITING_START,
        READING_POSITION,
        BETWEEN_TRANSACTIONS,
        IN_TRANSACTION
    } phase;
    char *start_value;
    struct position_reader *reader;
    struct position_found found;
    struct kafka_position *position;

    GArray *queue;     /* of struct queued_event that wait for a transaction */
    uint64_t released; /* those before this ticket may go */
    int64_t next_begin_ms;
    GArray *events;                         /* of the open transaction */
    GArray *parts;                          /* the numbers of its position's parts */
    bool position_is_sent;                  /* as it stands, without the refused events */
    uint64_t first_ticket, position_ticket; /* the producer's */
    uint64_t halt_ticket;                   /* nothing from here on may be published */
    struct error failure; /* a refusal of the position; its text is empty without one */
};

static struct queued_event *event_at(const GArray *events, guint index)
{
    return &g_array_index(events, struct queued_event, index);
}

/* FNV-1a. Positions hold the result, so it must never change. */
#define HASH_START UINT64_C(0xcbf29ce484222325)

static uint64_t hash_step(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * UINT64_C(0x100000001b3);
}

static uint64_t hash_bytes(uint64_t hash, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        hash = hash_step(hash, (unsigned char)bytes.data[i]);
    return hash_step(hash, bytes.data ? 256 : 257);
}

/* A streamed event is known by its commit, whose time tells it from another at the same LSN after a
 * restore. A row from a table is known by all that it holds. */
static struct event_digest digest_of(const struct event *event)
{
    const struct origin *origin = &event->origin;
    uint64_t hash = hash_bytes(hash_bytes(HASH_START, event->source), event->id);
    if (origin->xid) {
        hash = hash_step(hash_step(hash, origin->xid), (uint64_t)origin->commit_us);
        return (struct event_digest){origin->commit_lsn, hash};
    }
    for (int i = 0; i < event->outbox->table->column_count; i++)
        hash = hash_bytes(hash, event->row[i]);
    return (struct event_digest){0, hash};
}

static void empty_queue(GArray *queue)
{
    for (guint i = 0; i < queue->len; i++)
        g_free(event_at(queue, i)->message);
    g_array_set_size(queue, 0);
}

static void send_event(struct sink *sink, uint64_t ticket, const struct event *event,
                       const struct record *record)
{
    struct transactions_sink *self = (struct transactions_sink *)sink;
    struct queued_event queued = {ticket, digest_of(event),
                                  message_new(record, sink_may_borrow_value(event, record))};
    g_array_append_val(self->queue, queued);
}

static void release(struct sink *sink, uint64_t end_ticket)
{
    ((struct transactions_sink *)sink)->released = end_ticket;
}

static void settled(struct sink *sink, uint64_t end_ticket)
{
    kafka_position_settle(((struct transactions_sink *)sink)->position, end_ticket);
}

static void on_refusal(void *context, uint64_t ticket, const struct error *refusal)
{
    struct transactions_sink *self = context;
    if (ticket < FIRST_EVENT_TICKET) {
        self->failure = *refusal;
        self->failure.kind = ERROR_TRANSIENT;
        error_prefix(&self->failure, "could not write the position to topic \"%s\"",
                     self->relay->topic);
        error_hint(&self->failure,
                   "create it with cleanup.policy=compact, and let the relay read and write it");
        return;
    }
    struct queued_event *event = event_at(self->events, (guint)(ticket - self->first_ticket));
    event->is_refused = true;
    self->position_is_sent = false;
    if (self->listener.stops_at_refusal)
        self->halt_ticket = MIN(self->halt_ticket, event->ticket);
    self->listener.done(self->listener.context, event->ticket, refusal);
}

static bool check_owner(void *context, struct error *err)
{
    const struct exactly_once *relay = ((struct transactions_sink *)context)->relay;
    return relay->check_owner(relay, false, err);
}

static void send_to_position_topic(struct transactions_sink *self, char *owned_key,
                                   const char *value)
{
    g_autofree char *key = owned_key;
    struct record record = {slice_of(self->relay->topic), slice_of(key), slice_of(value)};
    producer_send(self->producer, ++self->position_ticket, &record, true);
}

static bool is_published(const struct transactions_sink *self, const struct queued_event *event)
{
    return !event->is_refused && event->ticket < self->halt_ticket;
}

/* After a refusal this runs again, and the later record under each key counts. */
static void send_position(struct transactions_sink *self)
{
    self->position_is_sent = true;
    for (guint first = 0, part = 0; first < self->events->len;
         first += POSITION_PART_EVENTS, part++) {
        guint end = MIN(first + POSITION_PART_EVENTS, self->events->len);
        const struct queued_event *last = event_at(self->events, end - 1);
        if (part == self->parts->len) {
            unsigned number =
                kafka_position_reserve(self->position, last->ticket, last->digest.commit_lsn);
            g_array_append_val(self->parts, number);
        }
        g_autoptr(GArray) digests =
            g_array_sized_new(FALSE, FALSE, sizeof last->digest, end - first);
        for (guint i = first; i < end; i++) {
            if (is_published(self, event_at(self->events, i)))
                g_array_append_val(digests, event_at(self->events, i)->digest);
        }
        struct position_origin origin = {.timeline = self->relay->timeline,
                                         .commit_lsn = last->digest.commit_lsn};
        g_strlcpy(origin.system_id, self->relay->system_id, sizeof origin.system_id);
        g_autoptr(GString) value = g_string_new(NULL);
        kafka_position_write(value, &origin, digests);
        send_to_position_topic(self,
                               position_part_key(self->relay->transactional_id,
                                                 g_array_index(self->parts, unsigned, part)),
                               value->str);
    }
}

/* Moves released events from the queue to the transaction, apart from those that Kafka has. */
static void take_events(struct transactions_sink *self)
{
    guint taken = 0;
    for (lsn_t last_lsn = 0; taken < self->queue->len; taken++) {
        struct queued_event *event = event_at(self->queue, taken);
        bool continues_commit = last_lsn && event->digest.commit_lsn == last_lsn;
        if (event->ticket >= MIN(self->released, self->halt_ticket) ||
            (self->events->len >= TRANSACTION_EVENTS && !continues_commit))
            break;
        last_lsn = event->digest.commit_lsn;
        if (kafka_position_take(self->position, event->digest)) {
            g_free(event->message);
            self->listener.done(self->listener.context, event->ticket, NULL);
        } else {
            g_array_append_val(self->events, *event);
        }
    }
    g_array_remove_range(self->queue, 0, taken);
}

static void begin(struct transactions_sink *self, int *wait_ms)
{
    if (self->queue->len == 0 || event_at(self->queue, 0)->ticket >= self->released)
        return;
    int64_t left_ms = self->next_begin_ms - clock_ms();
    if (left_ms > 0) {
        *wait_ms = MIN(*wait_ms, (int)left_ms);
        return;
    }
    take_events(self);
    if (self->events->len == 0)
        return;
    self->phase = IN_TRANSACTION;
    self->position_is_sent = false;
    for (guint i = 0; i < self->events->len; i++) {
        struct message *message = g_steal_pointer(&event_at(self->events, i)->message);
        producer_send_message(self->producer, self->first_ticket + i, message, true);
    }
}

static void end_transaction(struct transactions_sink *self)
{
    for (guint i = 0; i < self->events->len; i++) {
        if (is_published(self, event_at(self->events, i)))
            self->listener.done(self->listener.context, event_at(self->events, i)->ticket, NULL);
    }
    self->first_ticket += self->events->len;
    g_array_set_size(self->events, 0);
    g_array_set_size(self->parts, 0);
    self->phase = BETWEEN_TRANSACTIONS;
    self->next_begin_ms = clock_ms() + COMMIT_GAP_MS;
}

static void report_position(const struct exactly_once *relay, const struct position_found *found)
{
    const struct position_origin *newest = &found->newest;
    if ((relay->had_position && !found->has_history) || found->has_damage)
        log_warning(
            "the position in topic \"%s\" is %s, so the relay goes on from its record in the "
            "database; after a crash, the last events may be published again",
            relay->topic, found->has_damage ? "damaged" : "lost");
    else if (*newest->system_id && (strcmp(newest->system_id, relay->system_id) != 0 ||
                                    newest->timeline != relay->timeline))
        log_warning(
            "the position in topic \"%s\" is from system %s, timeline %d, and the database is "
            "system %s, timeline %d; no event is skipped, but Kafka may hold some that the "
            "database has lost",
            relay->topic, newest->system_id, newest->timeline, relay->system_id, relay->timeline);
    else if (newest->commit_lsn > relay->wal_lsn)
        log_warning("the position in topic \"%s\" is %s, ahead of the database at %s; no event is "
                    "skipped, but Kafka holds some that the database has lost",
                    relay->topic, lsn_text(newest->commit_lsn).text, lsn_text(relay->wal_lsn).text);
    else if (newest->commit_lsn && newest->commit_lsn < relay->recorded_lsn)
        log_info(
            "the position in topic \"%s\" is %s, behind the record in the database, so the relay "
            "goes on from that record",
            relay->topic, lsn_text(newest->commit_lsn).text);
}

static bool read_position(struct transactions_sink *self, struct error *err)
{
    const struct exactly_once *relay = self->relay;
    if (!self->reader)
        self->reader = position_reader_open(relay->config, relay->topic, relay->transactional_id,
                                            self->start_value, err);
    if (!self->reader || !position_reader_poll(self->reader, self->position, &self->found, err))
        return false;
    if (!self->found.is_complete)
        return true;
    g_clear_pointer(&self->reader, position_reader_close);
    kafka_position_seal(self->position, relay->repeats_rows);
    report_position(relay, &self->found);
    self->phase = BETWEEN_TRANSACTIONS;
    return relay->had_position || relay->check_owner(relay, true, err);
}

static bool poll_sink(struct sink *sink, int *wait_ms, struct error *err)
{
    struct transactions_sink *self = (struct transactions_sink *)sink;
    if (self->phase == READING_POSITION) {
        *wait_ms = 0;
        if (!read_position(self, err))
            return false;
    }
    if (self->phase == BETWEEN_TRANSACTIONS)
        begin(self, wait_ms);
    if (self->phase == IN_TRANSACTION && !self->position_is_sent)
        send_position(self);
    if (!producer_poll(self->producer, wait_ms, err))
        return false;
    if (*self->failure.text) {
        *err = self->failure;
        return false;
    }
    if (self->phase == IN_TRANSACTION && !self->position_is_sent) {
        *wait_ms = 0;
        return true;
    }

    /* Where a commit fails, only the position can tell whether it happened. A new session reads it.
     */
    enum commit_result result = producer_commit(self->producer, err);
    if (result != COMMIT_WAITS)
        *wait_ms = 0;
    if (result == COMMIT_DONE && self->phase == WRITING_START)
        self->phase = READING_POSITION;
    else if (result == COMMIT_DONE)
        end_transaction(self);
    return result != COMMIT_FAILED;
}

static void close_sink(struct sink *sink)
{
    struct transactions_sink *self = (struct transactions_sink *)sink;
    g_clear_pointer(&self->producer, producer_free);
    g_clear_pointer(&self->reader, position_reader_close);
    kafka_position_free(self->position);
    empty_queue(self->queue);
    g_array_unref(self->queue);
    g_array_unref(self->events);
    g_array_unref(self->parts);
    g_free(self->start_value);
    g_free(self);
}

struct sink *sink_transactions_open(const struct config *config, struct sink_listener listener,
                                    struct error *err)
{
    const struct exactly_once *relay = listener.exactly_once;
    struct transactions_sink *self = g_new(struct transactions_sink, 1);
    *self = (struct transactions_sink){
        .sink = {.send = send_event,
                 .poll = poll_sink,
                 .close = close_sink,
                 .release = release,
                 .settled = settled},
        .listener = listener,
        .relay = relay,
        .transactions = {relay->transactional_id, relay->topic, check_owner},
        .start_value = g_uuid_string_random(),
        .position = kafka_position_new(),
        .queue = g_array_new(FALSE, FALSE, sizeof(struct queued_event)),
        .events = g_array_new(FALSE, FALSE, sizeof(struct queued_event)),
        .parts = g_array_new(FALSE, FALSE, sizeof(unsigned)),
        .first_ticket = FIRST_EVENT_TICKET,
        .halt_ticket = UINT64_MAX,
    };
    struct producer_listener own = {on_refusal, self, listener.stops_at_refusal,
                                    &self->transactions};
    if (!(self->producer = producer_new(config, own, err))) {
        close_sink(&self->sink);
        return NULL;
    }
    self->sink.fd = producer_fd(self->producer);
    send_to_position_topic(self, position_start_key(relay->transactional_id), self->start_value);
    return &self->sink;
}
