#include "publish/publisher_parts.h"

/* What an event costs besides its bytes, here and in librdkafka. The sink has a copy of those. */
enum {
    EVENT_OVERHEAD_BYTES = 640
};

static void on_done(void *context, uint64_t ticket, const struct error *refusal)
{
    struct publisher *publisher = context;
    struct pending_event *pending = window_item(publisher->window, ticket);
    if (refusal) {
        g_autofree char *reason =
            *refusal->hint ? g_strdup_printf("%s (hint: %s)", refusal->text, refusal->hint)
                           : g_strdup(refusal->text);
        pending->refusal = g_utf8_make_valid(reason, -1);
        g_array_append_val(publisher->refused, ticket);
        return;
    }
    if (pending->origin.commit_us)
        metric_observe(publisher->latency, MAX(publisher->now_us - pending->origin.commit_us, 0),
                       1);
    window_ack(publisher->window, ticket);
}

struct publisher *publisher_new(const struct publisher_plan *plan, struct error *err)
{
    GUARD(publisher_free) struct publisher *publisher = g_new(struct publisher, 1);
    *publisher = (struct publisher){
        .plan = *plan,
        .encoder = encoder_new(plan->outbox, err),
        .refused = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .published = metric_get(METRIC_COUNTER, "walpost_published_total",
                                "Events that were acknowledged and settled.", NULL),
        .parked = metric_get(METRIC_COUNTER, "walpost_parked_total",
                             "Events that the relay made dead letters.", NULL),
        .latency = metric_get(METRIC_HISTOGRAM, "walpost_commit_to_ack_seconds",
                              "From an event's commit, by the database's clock, to its "
                              "acknowledgement.",
                              NULL),
    };
    if (!publisher->encoder)
        return NULL;
    if (!plan->dry_run) {
        struct sink_listener listener = {on_done, publisher, plan->on_refusal == REFUSAL_STOPS,
                                         plan->is_retry};
        publisher->sink = plan->outbox->config->relay.sink == SINK_KAFKA
                              ? sink_open_kafka(plan->outbox, listener, err)
                              : sink_open_handlers(plan->outbox, listener, err);
        if (!publisher->sink)
            return NULL;
    }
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
    g_clear_pointer(&publisher->encoder, encoder_free);
    g_array_unref(publisher->refused);
    g_free(publisher->batch.events);
    g_free(publisher);
}

struct publish_counts publisher_counts(const struct publisher *publisher)
{
    return publisher->counts;
}

struct window *publisher_window(struct publisher *publisher)
{
    return publisher->window;
}

bool publisher_has_room(const struct publisher *publisher)
{
    return !publisher->halted && !window_is_full(publisher->window);
}

void publisher_offer(struct publisher *publisher, const struct slice *row, struct origin origin,
                     int64_t tag)
{
    const struct publisher_plan *plan = &publisher->plan;
    struct event event;
    struct record record;
    struct error refusal;
    bool encoded = encoder_encode(publisher->encoder, row, origin, &event, &record, &refusal);
    if (plan->choose && !plan->choose(plan->context, &event, &record))
        return;

    struct pending_event *pending = pending_event_new(row, plan->outbox->table->column_count);
    pending->origin = origin;
    pending->tag = tag;
    uint64_t ticket =
        window_push(publisher->window, pending, 2 * pending->bytes + EVENT_OVERHEAD_BYTES);
    publisher->end_ticket = ticket + 1;
    if (encoded && publisher->sink)
        publisher->sink->send(publisher->sink, ticket, &event, &record);
    else
        on_done(publisher, ticket, encoded ? NULL : &refusal);
    if (publisher->refused->len > 0)
        publisher_judge_refusals(publisher);
}

static void judge_refusal(struct publisher *publisher, uint64_t ticket)
{
    const struct publisher_plan *plan = &publisher->plan;
    struct pending_event *pending = window_item(publisher->window, ticket);
    struct event event;
    struct record record;
    struct error failure;
    /* Encoding again finds the topic, which spares every other event a copy of it. */
    bool encoded G_GNUC_UNUSED = encoder_encode(publisher->encoder, pending->row, pending->origin,
                                                &event, &record, &failure);
    if (plan->choose && !plan->dry_run)
        plan->choose(plan->context, &event, &record);
    if (record.topic.data)
        pending->topic = g_utf8_make_valid(record.topic.data, (gssize)record.topic.size);
    error_set(&failure, ERROR_OPERATOR, "%s event %.200s%s%.250s%s: %s",
              plan->on_refusal == REFUSAL_PARKS ? "parked" : "could not publish",
              event.id.data ? event.id.data : "NULL", pending->topic ? " for topic \"" : "",
              pending->topic ? pending->topic : "", pending->topic ? "\"" : "", pending->refusal);
    if (plan->on_refusal != REFUSAL_STOPS) {
        log_failure(plan->on_refusal == REFUSAL_PARKS ? LOG_WARNING : LOG_ERROR, &failure);
        window_ack(publisher->window, ticket);
    } else if (ticket < publisher->end_ticket) {
        error_hint(&failure, "nothing past it is confirmed; mend the cause, or set "
                             "relay.on_bad_event = park to go on without it");
        publisher->halt = failure;
        publisher->halted = true;
        publisher->end_ticket = ticket;
    }
}

void publisher_judge_refusals(struct publisher *publisher)
{
    for (guint i = 0; i < publisher->refused->len; i++)
        judge_refusal(publisher, g_array_index(publisher->refused, uint64_t, i));
    g_array_set_size(publisher->refused, 0);
}
