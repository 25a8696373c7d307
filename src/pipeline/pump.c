/* The pipeline's loop: it reads, sends and settles, and waits on whichever of them can move. */
#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "pipeline/pipeline_parts.h"

#include <poll.h>

enum {
    TEND_MS = 500,
    BATCH_EVENTS = 5000,
    GATHER_MS = 50,
    /* Recording a position is itself a transaction that moves the position, so without events it
     * is done rarely. */
    IDLE_RECORD_MS = 3000,
    /* After the source has failed, settling what is under way saves repeating it. */
    SALVAGE_MS = 1000,
};

struct run {
    enum pull pulled;
    int64_t deadline_ms; /* set once nothing more is read, unless the source simply ended */
    int wait_ms;
};

static bool tend(struct pipeline *pipeline, struct error *err)
{
    int64_t now_ms = clock_ms();
    if (!pipeline->plan.tend || now_ms - pipeline->tended_ms < TEND_MS / 2)
        return true;
    pipeline->tended_ms = now_ms;
    return pipeline->plan.tend(pipeline->plan.context, err);
}

bool pipeline_keep_waiting(void *pipeline)
{
    struct error ignored; /* it lasts, so the loop will meet it again */
    return tend(pipeline, &ignored) && !stop_requested();
}

static bool is_reading(const struct run *run)
{
    return !run->deadline_ms && run->pulled != PULL_END;
}

static void finish_batch(struct pipeline *pipeline)
{
    const struct batch *batch = &pipeline->batch;
    int64_t refused = 0;
    for (size_t i = 0; i < batch->count; i++)
        refused += batch->parcels[i]->refusal != NULL;
    pipeline->tally.refused += refused;
    pipeline->tally.published += (int64_t)batch->count - refused;
    metric_add(pipeline->parked, refused);
    metric_add(pipeline->published, (int64_t)batch->count - refused);
    if (pipeline->source->settled)
        pipeline->source->settled(pipeline->source, batch);
    window_settle(pipeline->window, pipeline->span);
    pipeline->settling = false;
}

static void start_batch(struct pipeline *pipeline, struct span span)
{
    struct batch *batch = &pipeline->batch;
    *batch = (struct batch){g_renew(struct parcel *, batch->parcels, span.count), span.count,
                            span.position};
    for (size_t i = 0; i < span.count; i++)
        batch->parcels[i] = window_item(pipeline->window, span.first + i);
    pipeline->span = span;
    pipeline->settling = true;
    pipeline->settled_ms = clock_ms();
    if (pipeline->source->record)
        settler_start(pipeline->settler, pipeline->source, batch);
    else
        finish_batch(pipeline);
}

static int64_t settle_delay_ms(const struct pipeline *pipeline, const struct run *run,
                               struct span span)
{
    size_t buffer_bytes = (size_t)pipeline->plan.outbox->config->relay.buffer_bytes;
    struct position settled = window_settled(pipeline->window);
    if (!is_reading(run) || span.count == BATCH_EVENTS ||
        (span.count > 0 && window_bytes(pipeline->window) > buffer_bytes / 2))
        return 0;
    bool ends_transaction_with_events = settled.commit_lsn >= settled.done_lsn;
    return span.count > 0 || ends_transaction_with_events ? GATHER_MS : IDLE_RECORD_MS;
}

/* Sets `*caught_up` where all that the run will settle is settled. */
static bool settle(struct pipeline *pipeline, struct run *run, bool *caught_up, struct error *err)
{
    const struct error *failure = NULL;
    if (pipeline->settling && !settler_finished(pipeline->settler, &failure))
        return true;
    if (failure) {
        *err = *failure;
        return false;
    }
    if (pipeline->settling)
        finish_batch(pipeline);

    struct span span = window_ready(pipeline->window, BATCH_EVENTS);
    if (span.count == 0 && position_equal(span.position, window_settled(pipeline->window))) {
        *caught_up = span.first >= pipeline->end_ticket;
        return true;
    }
    int64_t left_ms = pipeline->settled_ms + settle_delay_ms(pipeline, run, span) - clock_ms();
    if (left_ms <= 0)
        start_batch(pipeline, span);
    if (!pipeline->settling)
        run->wait_ms = (int)CLAMP(left_ms, 0, run->wait_ms);
    return true;
}

static void wait_for_work(const struct pipeline *pipeline, const struct run *run)
{
    bool wants_input = is_reading(run) && pipeline_has_room(pipeline);
    if (run->wait_ms == 0 || (wants_input && run->pulled == PULL_MORE))
        return;
    struct pollfd watched[] = {
        {wants_input ? pipeline->source->fd : -1, POLLIN},
        {pipeline->sink ? pipeline->sink->fd : -1, POLLIN},
        {pipeline->settling ? settler_fd(pipeline->settler) : -1, POLLIN},
        {run->deadline_ms ? -1 : stop_fd(), POLLIN},
    };
    poll(watched, G_N_ELEMENTS(watched), run->wait_ms);
}

static void read_source(struct pipeline *pipeline, struct run *run, struct error *failure)
{
    int64_t stop_timeout_ms = pipeline->plan.outbox->config->relay.stop_timeout_ms;
    if (!run->deadline_ms && (stop_requested() || pipeline->halted))
        run->deadline_ms = clock_ms() + stop_timeout_ms;
    if (!is_reading(run) || !pipeline_has_room(pipeline))
        return;
    run->pulled = pipeline->source->pull(pipeline->source, pipeline, failure);
    if (run->pulled == PULL_FAILED)
        run->deadline_ms = clock_ms() + (stop_requested() ? stop_timeout_ms : SALVAGE_MS);
}

static bool turn_until_done(struct pipeline *pipeline, struct run *run, struct error *failure,
                            struct error *err)
{
    for (;; wait_for_work(pipeline, run)) {
        run->wait_ms = TEND_MS;
        if (!tend(pipeline, err))
            return false;
        read_source(pipeline, run, failure);
        pipeline->now_us = g_get_real_time();
        if (pipeline->sink && !pipeline->sink->poll(pipeline->sink, &run->wait_ms, err))
            return false;
        pipeline_judge_refusals(pipeline);
        bool caught_up = false;
        if (!settle(pipeline, run, &caught_up, err))
            return false;
        if (caught_up && (!is_reading(run) || pipeline->halted))
            return true;
        if (run->deadline_ms && clock_ms() >= run->deadline_ms) {
            uint64_t left = pipeline->end_ticket - window_ready(pipeline->window, 0).first;
            if (stop_requested())
                log_warning("%s events were not settled within relay.stop_timeout, and may be "
                            "sent again",
                            number_text((int64_t)left).text);
            return true;
        }
    }
}

bool pipeline_run(struct pipeline *pipeline, struct source *source, struct error *err)
{
    size_t buffer_bytes = (size_t)pipeline->plan.outbox->config->relay.buffer_bytes;
    g_clear_pointer(&pipeline->window, window_free);
    pipeline->window = window_new(source->start, buffer_bytes, parcel_free);
    pipeline->source = source;
    pipeline->end_ticket = 0;

    struct run run = {PULL_MORE};
    struct error failure;
    bool ok = turn_until_done(pipeline, &run, &failure, err);
    /* The source's failure came first, and often caused the other. */
    if (run.pulled == PULL_FAILED)
        *err = failure;
    else if (ok && pipeline->halted)
        *err = pipeline->halt;
    return ok && run.pulled != PULL_FAILED && !pipeline->halted;
}
