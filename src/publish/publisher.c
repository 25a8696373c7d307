#include "parked/parked.h"
#include "publish/publisher_parts.h"

enum {
    /* What an event costs besides its bytes, here and in librdkafka. The sink has a copy of those.
     */
    EVENT_OVERHEAD_BYTES = 640,
    /* The same once it is acknowledged and only its id is kept. */
    ID_OVERHEAD_BYTES = 160,
};

/* An acknowledged event leaves room for others while it waits for a checkpoint. A checkpoint for
 * many tables must be large to be worth its statements. For one table that would only leave more to
 * mark at a stop, and more to repeat after a crash. */
static void drop_row(struct publisher *publisher, uint64_t ticket, struct pending_event *pending)
{
    size_t overhead =
        publisher->plan.outboxes->count > 1 ? ID_OVERHEAD_BYTES : EVENT_OVERHEAD_BYTES;
    g_clear_pointer(&pending->row, g_free);
    window_resize(publisher->window, ticket, pending->id.size + overhead);
}

static void on_done(void *context, uint64_t ticket, const struct error *refusal)
{
    struct publisher *publisher = context;
    struct pending_event *pending = window_item(publisher->window, ticket);
    publisher->under_way--;
    publisher->under_way_bytes -= pending->bytes;
    if (refusal) {
        refusals_add(publisher, ticket, refusal, true);
        return;
    }
    if (pending->origin.commit_us)
        metric_observe(publisher->latency, MAX(publisher->now_us - pending->origin.commit_us, 0),
                       1);
    drop_row(publisher, ticket, pending);
    window_ack(publisher->window, ticket);
}

bool publisher_open_sink(struct publisher *publisher, struct error *err)
{
    static sink_open_fn *const openers[] = {
        [SINK_KAFKA] = sink_kafka_open, [SINK_HANDLERS] = sink_handlers_open};
    const struct publisher_plan *plan = &publisher->plan;
    struct sink_listener listener = {on_done, publisher, plan->on_refusal == REFUSAL_STOPS,
                                     plan->is_retry, plan->exactly_once};
    if (publisher->sink)
        publisher->sink->close(publisher->sink);
    publisher->sink = openers[publisher->config->relay.sink](publisher->config, listener, err);
    return publisher->sink != NULL;
}

static void free_encoder(void *encoder)
{
    if (encoder)
        encoder_free(encoder);
}

struct publisher *publisher_new(const struct publisher_plan *plan, struct error *err)
{
    const struct config *config = plan->outboxes->config;
    size_t table_count = plan->outboxes->count;
    GUARD(publisher_free) struct publisher *publisher = g_new(struct publisher, 1);
    *publisher = (struct publisher){
        .plan = *plan,
        .config = config,
        .pace = pace_for(table_count, (size_t)config->relay.buffer_bytes),
        .encoders = g_ptr_array_new_with_free_func(free_encoder),
        .refused = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .refusal_log = plan->on_refusal == REFUSAL_PARKS
                           ? refusal_log_new(LOG_WARNING, "parked")
                           : refusal_log_new(LOG_ERROR, "could not publish"),
        .parking.held = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .published = metric_get(METRIC_COUNTER, "walpost_published_total",
                                "Events that were acknowledged and settled.", NULL),
        .parked = metric_get(METRIC_COUNTER, "walpost_parked_total",
                             "Events that the relay made dead letters.", NULL),
        .latency = metric_get(METRIC_HISTOGRAM, "walpost_commit_to_ack_seconds",
                              "From an event's commit, by the database's clock, to its "
                              "acknowledgement.",
                              NULL),
    };
    /* The two kinds of logical message come after the tables. */
    g_ptr_array_set_size(publisher->encoders, (int)table_count + 2);
    if (plan->park_limit > 0 &&
        !parked_count(plan->target.db, plan->target.slot, &publisher->parking.stored, err))
        return NULL;
    if (!plan->dry_run && !publisher_open_sink(publisher, err))
        return NULL;
    if (plan->target.db)
        publisher->checkpointer = checkpointer_new(plan->target);
    return g_steal_pointer(&publisher);
}

void publisher_free(struct publisher *publisher)
{
    g_clear_pointer(&publisher->checkpointer, checkpointer_free);
    if (publisher->sink)
        publisher->sink->close(publisher->sink);
    g_clear_pointer(&publisher->window, window_free);
    g_clear_pointer(&publisher->parking.health, health_retire);
    refusal_log_free(publisher->refusal_log);
    g_ptr_array_unref(publisher->encoders);
    g_array_unref(publisher->refused);
    g_array_unref(publisher->parking.held);
    g_free(publisher->batch.events);
    g_free(publisher);
}

struct publish_counts publisher_counts(const struct publisher *publisher)
{
    return publisher->counts;
}

bool publisher_is_stale(const struct publisher *publisher)
{
    return publisher->is_stale;
}

struct window *publisher_window(struct publisher *publisher)
{
    return publisher->window;
}

bool publisher_has_room(const struct publisher *publisher)
{
    return !publisher->halted && !publisher->parking.is_waiting &&
           !window_is_full(publisher->window);
}

/* A table that is gone has no source and no encoder, and its id is at best one column. */
static enum row_outcome encode(struct publisher *publisher, const struct outbox *outbox,
                               const struct slice *row, struct origin origin,
                               enum row_checks checks, struct encoded *out, struct error *err)
{
    void **encoder = outbox->source ? &publisher->encoders->pdata[outbox->index] : NULL;
    if (encoder && !*encoder)
        *encoder = encoder_new(outbox, err);
    if (encoder && *encoder)
        return encoder_take(*encoder, row, origin, checks, out, err);
    *out = (struct encoded){.event = {.outbox = outbox, .origin = origin, .row = row}};
    if (outbox->layout.id >= 0)
        out->event.id = row[outbox->layout.id];
    return ROW_BAD;
}

bool publisher_encode_again(struct publisher *publisher, const struct pending_event *pending,
                            struct encoded *out)
{
    const struct publisher_plan *plan = &publisher->plan;
    struct error known;
    enum row_outcome outcome = encode(publisher, pending->outbox, pending->row, pending->origin,
                                      ROW_CHECK_NOTHING, out, &known);
    if (plan->choose && !plan->dry_run)
        plan->choose(plan->context, &out->event, &out->record);
    return outcome == ROW_EVENT;
}

void publisher_send(struct publisher *publisher, uint64_t ticket, const struct encoded *encoded)
{
    const struct pending_event *pending = window_item(publisher->window, ticket);
    publisher->under_way++;
    publisher->under_way_bytes += pending->bytes;
    if (publisher->sink)
        publisher->sink->send(publisher->sink, ticket, &encoded->event, &encoded->record);
    else
        on_done(publisher, ticket, NULL);
}

void publisher_offer(struct publisher *publisher, const struct offer *offer)
{
    const struct publisher_plan *plan = &publisher->plan;
    struct encoded encoded;
    struct error why;
    size_t bytes = 0;
    g_autofree struct slice *row =
        pending_row_new(offer->row, offer->outbox->table->column_count, &bytes);
    enum row_outcome outcome = encode(publisher, offer->outbox, row, offer->origin,
                                      publisher->source->checks, &encoded, &why);
    if (outcome == ROW_NOT_EVENT)
        return;
    if (outcome != ROW_NOT_DUE && plan->choose &&
        !plan->choose(plan->context, &encoded.event, &encoded.record))
        return;

    struct pending_event *pending =
        pending_event_new(offer->outbox, encoded.event.id, g_steal_pointer(&row));
    pending->origin = offer->origin;
    pending->tag = offer->tag;
    pending->bytes = 2 * bytes + EVENT_OVERHEAD_BYTES;
    uint64_t ticket = window_push(publisher->window, pending, pending->bytes);
    publisher->end_ticket = ticket + 1;
    pace_count(&publisher->load, offer->origin.commit_lsn, offer->origin.live);
    if (offer->fault || outcome == ROW_BAD) {
        refusals_add(publisher, ticket, offer->fault ? offer->fault : &why, false);
    } else if (outcome == ROW_NOT_DUE) {
        pending->due_us = encoded.due_us;
        window_ack(publisher->window, ticket);
    } else {
        publisher_send(publisher, ticket, &encoded);
    }
    if (publisher->refused->len > 0)
        refusals_judge(publisher);
}
