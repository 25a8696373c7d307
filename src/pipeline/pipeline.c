#include "pipeline/pipeline_parts.h"

/* What an event costs besides its bytes, here and in librdkafka. The sink has a copy of those. */
enum {
    EVENT_OVERHEAD_BYTES = 640
};

static void on_done(void *context, uint64_t ticket, const struct error *refusal)
{
    struct pipeline *pipeline = context;
    struct parcel *parcel = window_item(pipeline->window, ticket);
    if (refusal) {
        g_autofree char *reason =
            *refusal->hint ? g_strdup_printf("%s (hint: %s)", refusal->text, refusal->hint)
                           : g_strdup(refusal->text);
        parcel->refusal = g_utf8_make_valid(reason, -1);
        g_array_append_val(pipeline->refused, ticket);
        return;
    }
    if (parcel->origin.commit_us)
        metric_observe(pipeline->latency, MAX(pipeline->now_us - parcel->origin.commit_us, 0), 1);
    window_ack(pipeline->window, ticket);
}

struct pipeline *pipeline_new(const struct pipeline_plan *plan, struct error *err)
{
    GUARD(pipeline_free) struct pipeline *pipeline = g_new(struct pipeline, 1);
    *pipeline = (struct pipeline){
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
    if (!pipeline->encoder)
        return NULL;
    if (!plan->dry_run) {
        struct sink_listener listener = {on_done, pipeline, plan->on_refusal == REFUSAL_STOPS};
        pipeline->sink = plan->outbox->config->relay.sink == SINK_KAFKA
                             ? sink_open_kafka(plan->outbox, listener, err)
                             : sink_open_handlers(plan->outbox, listener, err);
        if (!pipeline->sink)
            return NULL;
    }
    if (plan->ledger.db)
        pipeline->settler = settler_new(plan->ledger);
    return g_steal_pointer(&pipeline);
}

void pipeline_free(struct pipeline *pipeline)
{
    g_clear_pointer(&pipeline->settler, settler_free);
    if (pipeline->sink)
        pipeline->sink->close(pipeline->sink);
    g_clear_pointer(&pipeline->window, window_free);
    g_clear_pointer(&pipeline->encoder, encoder_free);
    g_array_unref(pipeline->refused);
    g_free(pipeline->batch.parcels);
    g_free(pipeline);
}

struct tally pipeline_tally(const struct pipeline *pipeline)
{
    return pipeline->tally;
}

struct window *pipeline_window(struct pipeline *pipeline)
{
    return pipeline->window;
}

bool pipeline_has_room(const struct pipeline *pipeline)
{
    return !pipeline->halted && !window_is_full(pipeline->window);
}

void pipeline_offer(struct pipeline *pipeline, const struct slice *row, struct origin origin,
                    int64_t tag)
{
    const struct pipeline_plan *plan = &pipeline->plan;
    struct event event;
    struct record record;
    struct error refusal;
    bool encoded = encoder_encode(pipeline->encoder, row, origin, &event, &record, &refusal);
    if (plan->choose && !plan->choose(plan->context, &event, &record))
        return;

    struct parcel *parcel = parcel_new(row, plan->outbox->table->column_count);
    parcel->origin = origin;
    parcel->tag = tag;
    uint64_t ticket =
        window_push(pipeline->window, parcel, 2 * parcel->bytes + EVENT_OVERHEAD_BYTES);
    pipeline->end_ticket = ticket + 1;
    if (encoded && pipeline->sink)
        pipeline->sink->send(pipeline->sink, ticket, &event, &record);
    else
        on_done(pipeline, ticket, encoded ? NULL : &refusal);
    if (pipeline->refused->len > 0)
        pipeline_judge_refusals(pipeline);
}

static void judge_refusal(struct pipeline *pipeline, uint64_t ticket)
{
    const struct pipeline_plan *plan = &pipeline->plan;
    struct parcel *parcel = window_item(pipeline->window, ticket);
    struct event event;
    struct record record;
    struct error failure;
    /* Encoding again finds the topic, which spares every other event a copy of it. */
    bool encoded G_GNUC_UNUSED =
        encoder_encode(pipeline->encoder, parcel->row, parcel->origin, &event, &record, &failure);
    if (plan->choose && !plan->dry_run)
        plan->choose(plan->context, &event, &record);
    if (record.topic.data)
        parcel->topic = g_utf8_make_valid(record.topic.data, (gssize)record.topic.size);
    error_set(&failure, ERROR_OPERATOR, "%s event %.200s%s%.250s%s: %s",
              plan->on_refusal == REFUSAL_PARKS ? "parked" : "could not publish",
              event.id.data ? event.id.data : "NULL", parcel->topic ? " for topic \"" : "",
              parcel->topic ? parcel->topic : "", parcel->topic ? "\"" : "", parcel->refusal);
    if (plan->on_refusal != REFUSAL_STOPS) {
        log_failure(plan->on_refusal == REFUSAL_PARKS ? LOG_WARNING : LOG_ERROR, &failure);
        window_ack(pipeline->window, ticket);
    } else if (ticket < pipeline->end_ticket) {
        error_hint(&failure, "nothing past it is confirmed; mend the cause, or set "
                             "relay.on_bad_event = park to go on without it");
        pipeline->halt = failure;
        pipeline->halted = true;
        pipeline->end_ticket = ticket;
    }
}

void pipeline_judge_refusals(struct pipeline *pipeline)
{
    for (guint i = 0; i < pipeline->refused->len; i++)
        judge_refusal(pipeline, g_array_index(pipeline->refused, uint64_t, i));
    g_array_set_size(pipeline->refused, 0);
}
