#include "publish/sink_registry.h"

#include "base/clock.h"
#include "base/health.h"
#include "registry/serializer.h"

enum {
    RETRY_MS = 1000,
    /* The stream must be answered in between, however many subjects are new. */
    TURN_MS = 500,
};

struct waiting_record {
    uint64_t ticket;
    struct event event; /* what the next sink and the subject need of it */
    struct record record;
    int64_t queued_us;
};

struct registry_sink {
    struct sink sink;
    struct sink *next;
    struct sink_listener listener;
    struct serializer *serializer;
    GQueue waiting;
    struct arena arena; /* of what waits */
    uint64_t released;  /* the events from this ticket on are held back */
    int64_t retry_ms;
    struct health *outage; /* NULL while the registry answers */
    bool halted;           /* at a refusal that nothing may overtake */
};

static struct record copy_record(const struct record *record, struct arena *arena)
{
    struct record copy = *record;
    copy.topic = arena_copy(arena, record->topic);
    copy.key = arena_copy(arena, record->key);
    copy.value = arena_copy(arena, record->value);
    copy.headers = arena_alloc(arena, record->header_count * sizeof *copy.headers);
    for (size_t i = 0; i < record->header_count; i++)
        copy.headers[i] = (struct header){arena_copy(arena, record->headers[i].name),
                                          arena_copy(arena, record->headers[i].value)};
    return copy;
}

static struct event copy_event(const struct event *event, struct arena *arena)
{
    struct event copy = {.outbox = event->outbox,
                         .id = arena_copy(arena, event->id),
                         .type = arena_copy(arena, event->type),
                         .source = arena_copy(arena, event->source),
                         .origin = event->origin};
    /* An event that was read from a table has no commit, so its row identifies it. */
    if (!event->origin.xid) {
        int count = event->outbox->table->column_count;
        struct slice *row = arena_alloc(arena, (size_t)count * sizeof *row);
        for (int i = 0; i < count; i++)
            row[i] = arena_copy(arena, event->row[i]);
        copy.row = row;
    }
    return copy;
}

static void send_record(struct sink *sink, uint64_t ticket, const struct event *event,
                        const struct record *record)
{
    struct registry_sink *self = (struct registry_sink *)sink;
    struct record framed = *record;
    if (self->halted)
        return;
    /* Tickets start again with a new run, which reads what the last one left unreleased. */
    const struct waiting_record *last = g_queue_peek_tail(&self->waiting);
    if (last && ticket <= last->ticket)
        g_queue_clear(&self->waiting);
    if (self->waiting.length == 0 && serializer_try(self->serializer, event->type, &framed)) {
        self->next->send(self->next, ticket, event, &framed);
        return;
    }
    struct waiting_record *waiting = arena_alloc(&self->arena, sizeof *waiting);
    *waiting = (struct waiting_record){
        ticket,
        copy_event(event, &self->arena),
        copy_record(record, &self->arena),
        g_get_monotonic_time(),
    };
    g_queue_push_tail(&self->waiting, waiting);
}

static void end_outage(struct registry_sink *self)
{
    if (!self->outage)
        return;
    health_up(self->outage);
    health_retire(g_steal_pointer(&self->outage));
}

static void pass_on_first(struct registry_sink *self)
{
    struct waiting_record *first = g_queue_peek_head(&self->waiting);
    struct error failure;
    if (serializer_encode(self->serializer, first->event.type, &first->record, first->queued_us,
                          &failure)) {
        self->next->send(self->next, first->ticket, &first->event, &first->record);
    } else if (failure.kind == ERROR_BAD_EVENT) {
        self->halted = self->listener.stops_at_refusal;
        self->listener.done(self->listener.context, first->ticket, &failure);
    } else {
        self->outage = health_get("registry");
        health_down(self->outage, &failure);
        self->retry_ms = clock_ms() + RETRY_MS;
        return;
    }
    end_outage(self);
    g_queue_pop_head(&self->waiting);
    if (self->waiting.length == 0)
        arena_reset(&self->arena);
}

static void release(struct sink *sink, uint64_t end_ticket)
{
    ((struct registry_sink *)sink)->released = end_ticket;
}

static void settled(struct sink *sink, uint64_t end_ticket)
{
    struct sink *next = ((struct registry_sink *)sink)->next;
    next->settled(next, end_ticket);
}

static bool has_work(struct registry_sink *self)
{
    const struct waiting_record *first = g_queue_peek_head(&self->waiting);
    return first && first->ticket < self->released && !self->halted;
}

static bool poll_sink(struct sink *sink, int *wait_ms, struct error *err)
{
    struct registry_sink *self = (struct registry_sink *)sink;
    for (int64_t end_ms = clock_ms() + TURN_MS; has_work(self);) {
        int64_t now_ms = clock_ms();
        if (now_ms < self->retry_ms || now_ms >= end_ms) {
            *wait_ms = (int)CLAMP(self->retry_ms - now_ms, 0, *wait_ms);
            break;
        }
        pass_on_first(self);
    }
    /* A transaction of the database is released only once the next sink has all of it. */
    if (self->next->release && !has_work(self))
        self->next->release(self->next, self->released);
    bool ok = self->next->poll(self->next, wait_ms, err);
    sink->fd = self->next->fd;
    return ok;
}

static void close_sink(struct sink *sink)
{
    struct registry_sink *self = (struct registry_sink *)sink;
    if (self->outage)
        health_retire(self->outage);
    self->next->close(self->next);
    serializer_free(self->serializer);
    g_queue_clear(&self->waiting);
    arena_free(&self->arena);
    g_free(self);
}

struct sink *sink_open_registry(const struct config *config, struct sink *next,
                                struct sink_listener listener, struct error *err)
{
    struct serializer *serializer = serializer_new(config, err);
    if (!serializer) {
        next->close(next);
        return NULL;
    }
    struct registry_sink *self = g_new(struct registry_sink, 1);
    *self = (struct registry_sink){
        .sink = {.send = send_record,
                 .poll = poll_sink,
                 .close = close_sink,
                 .fd = next->fd,
                 .release = next->release ? release : NULL,
                 .settled = next->settled ? settled : NULL},
        .released = UINT64_MAX,
        .next = next,
        .listener = listener,
        .serializer = serializer,
    };
    return &self->sink;
}
