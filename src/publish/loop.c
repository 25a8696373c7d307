/* The publisher's loop: it reads, sends and settles, and waits on whichever of them can move. */
#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "publish/publisher_parts.h"

#include <poll.h>

enum {
    TEND_MS = 1000,
    /* A checkpoint locks each table that it marks and its indexes, and the server has room for only
     * a few thousand locks. */
    BATCH_TABLES = 1000,
};

struct run {
    enum pull pulled;
    int64_t deadline_ms; /* set once nothing more is read, unless the source simply ended */
    int64_t resume_ms;   /* reading pauses until then */
    int wait_ms;
};

static bool tend(struct publisher *publisher, struct error *err)
{
    int64_t now_ms = clock_ms();
    if (!publisher->plan.tend || now_ms - publisher->tended_ms < TEND_MS / 2)
        return true;
    publisher->tended_ms = now_ms;
    return publisher->plan.tend(publisher->plan.context, err);
}

bool publisher_keep_waiting(void *publisher)
{
    struct error ignored; /* it lasts, so the loop will meet it again */
    return tend(publisher, &ignored) && !stop_requested();
}

static bool is_reading(const struct run *run)
{
    return !run->deadline_ms && run->pulled != PULL_END;
}

static void finish_batch(struct publisher *publisher)
{
    const struct checkpoint *batch = &publisher->batch;
    int64_t refused = 0;
    int64_t waiting = 0;
    for (size_t i = 0; i < batch->count; i++) {
        refused += batch->events[i]->refusal != NULL;
        waiting += batch->events[i]->due_us != 0;
    }
    int64_t published = (int64_t)batch->count - refused - waiting;
    publisher->counts.published += published;
    publisher->counts.refused += refused;
    publisher->counts.waiting += waiting;
    publisher->parking.unsettled -= refused;
    publisher->parking.stored += refused;
    metric_add(publisher->parked, refused);
    metric_add(publisher->published, published);
    if (publisher->source->settled)
        publisher->source->settled(publisher->source, batch);
    if (publisher->sink && publisher->sink->settled)
        publisher->sink->settled(publisher->sink, publisher->span.first + publisher->span.count);
    window_settle(publisher->window, publisher->span);
    publisher->settling = false;
}

static struct span limit_tables(const struct publisher *publisher, struct span span)
{
    if (publisher->encoders->len <= BATCH_TABLES)
        return span;
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < span.count; i++) {
        const struct pending_event *pending = window_item(publisher->window, span.first + i);
        g_hash_table_add(tables, (void *)pending->outbox);
        if (g_hash_table_size(tables) > BATCH_TABLES)
            return window_ready(publisher->window, i);
    }
    return span;
}

static void start_batch(struct publisher *publisher, struct span span)
{
    struct checkpoint *batch = &publisher->batch;
    *batch = (struct checkpoint){g_renew(struct pending_event *, batch->events, span.count),
                                 span.count, span.position};
    for (size_t i = 0; i < span.count; i++)
        batch->events[i] = window_item(publisher->window, span.first + i);
    publisher->span = span;
    publisher->settling = true;
    publisher->settled_ms = clock_ms();
    publisher->settled_wall_ms = g_get_real_time() / 1000;
    if (span.count > 0)
        publisher->busy_ms = publisher->settled_ms;
    if (publisher->source->record)
        checkpointer_start(publisher->checkpointer, publisher->source, batch);
    else
        finish_batch(publisher);
}

/* Sets `*caught_up` where all that the run will settle is settled. */
static bool settle(struct publisher *publisher, struct run *run, bool *caught_up, struct error *err)
{
    const struct error *failure = NULL;
    if (publisher->settling && !checkpointer_finished(publisher->checkpointer, &failure))
        return true;
    if (failure) {
        *err = *failure;
        return false;
    }
    if (publisher->settling) {
        finish_batch(publisher);
        publisher->is_stale = checkpointer_is_stale(publisher->checkpointer);
    }
    if (publisher->is_stale && is_reading(run))
        run->pulled = PULL_END;
    if (!refusals_tend(publisher, err))
        return false;

    struct span span = window_ready(publisher->window, publisher->pace.batch_events);
    if (span.count == 0 && position_equal(span.position, window_settled(publisher->window))) {
        *caught_up = span.first >= publisher->end_ticket;
        return true;
    }
    struct pace_turn turn = {
        .ready = span,
        .settled = window_settled(publisher->window),
        .held_bytes = window_bytes(publisher->window) - publisher->under_way_bytes,
        .pause_ms = publisher->load.pause_ms,
        .is_reading = is_reading(run),
        .started_wall_ms = publisher->settled_wall_ms,
        .quiet_ms = publisher->settled_ms - publisher->busy_ms,
    };
    int64_t delay_ms = pace_delay_ms(publisher->pace, turn);
    int64_t left_ms = publisher->settled_ms + delay_ms - clock_ms();
    if (left_ms <= 0)
        start_batch(publisher, limit_tables(publisher, span));
    if (!publisher->settling)
        run->wait_ms = (int)CLAMP(left_ms, 0, run->wait_ms);
    return true;
}

static void wait_for_work(const struct publisher *publisher, const struct run *run)
{
    bool wants_input = is_reading(run) && publisher_has_room(publisher);
    int wait_ms = run->wait_ms;
    if (wants_input && run->resume_ms) {
        wants_input = false;
        wait_ms = (int)CLAMP(run->resume_ms - clock_ms(), 0, wait_ms);
    }
    if (wait_ms == 0 || (wants_input && run->pulled == PULL_MORE))
        return;
    struct pollfd watched[] = {
        {wants_input ? publisher->source->fd : -1, POLLIN},
        {publisher->sink ? publisher->sink->fd : -1, POLLIN},
        {publisher->settling ? checkpointer_fd(publisher->checkpointer) : -1, POLLIN},
        {run->deadline_ms ? -1 : stop_fd(), POLLIN},
    };
    poll(watched, G_N_ELEMENTS(watched), wait_ms);
}

static void read_source(struct publisher *publisher, struct run *run, struct error *failure)
{
    int64_t stop_timeout_ms = publisher->config->relay.stop_timeout_ms;
    if (!run->deadline_ms && (stop_requested() || publisher->halted))
        run->deadline_ms = clock_ms() + pace_drain_ms(false, stop_requested(), stop_timeout_ms);
    if (!is_reading(run) || !publisher_has_room(publisher) || clock_ms() < run->resume_ms)
        return;
    run->pulled = publisher->source->pull(publisher->source, publisher, failure);
    int64_t now_ms = clock_ms();
    int64_t pause_ms = pace_pause_ms(&publisher->load, now_ms);
    run->resume_ms = run->pulled == PULL_EMPTY && pause_ms > 0 ? now_ms + pause_ms : 0;
    if (run->pulled == PULL_FAILED)
        run->deadline_ms = clock_ms() + pace_drain_ms(true, stop_requested(), stop_timeout_ms);
}

/* A sink with transactions keeps those of the database whole, unless one is larger than the window.
 * A run that ends inside one leaves it to the next. */
static void release_events(struct publisher *publisher, const struct run *run)
{
    if (!publisher->sink || !publisher->sink->release)
        return;
    uint64_t open = window_open_ticket(publisher->window);
    bool fills_window =
        window_is_full(publisher->window) && window_ready(publisher->window, 0).first >= open;
    if (fills_window || publisher->halted || publisher->parking.is_waiting)
        open = publisher->end_ticket;
    else if (!is_reading(run))
        publisher->end_ticket = MIN(publisher->end_ticket, open);
    publisher->sink->release(publisher->sink, open);
}

static bool turn_until_done(struct publisher *publisher, struct run *run, struct error *failure,
                            struct error *err)
{
    for (;; wait_for_work(publisher, run)) {
        run->wait_ms = run->deadline_ms || publisher->parking.is_waiting ? TEND_MS / 10 : TEND_MS;
        if (!tend(publisher, err))
            return false;
        read_source(publisher, run, failure);
        release_events(publisher, run);
        publisher->now_us = g_get_real_time();
        if (publisher->sink && !publisher->sink->poll(publisher->sink, &run->wait_ms, err))
            return false;
        refusals_judge(publisher);
        bool caught_up = false;
        if (!settle(publisher, run, &caught_up, err))
            return false;
        if (caught_up && (!is_reading(run) || publisher->halted))
            return true;
        if (run->deadline_ms && clock_ms() >= run->deadline_ms) {
            uint64_t left = publisher->end_ticket - window_ready(publisher->window, 0).first;
            if (stop_requested())
                log_warning(
                    "relay.stop_timeout has passed with %s not settled, which may be sent again",
                    count_text((int64_t)left, "event").text);
            return true;
        }
    }
}

bool publisher_run(struct publisher *publisher, struct source *source, struct error *err)
{
    /* After a run that ended inside a transaction, the sink may hold its events under old tickets.
     */
    if (publisher->under_way > 0 && !publisher_open_sink(publisher, err))
        return false;
    publisher->under_way = 0;
    publisher->under_way_bytes = 0;
    g_clear_pointer(&publisher->window, window_free);
    publisher->window = window_new(source->start, publisher->pace.buffer_bytes, pending_event_free);
    publisher->source = source;
    publisher->end_ticket = 0;
    publisher->busy_ms = clock_ms();

    struct run run = {PULL_MORE};
    struct error failure;
    bool ok = turn_until_done(publisher, &run, &failure, err);
    /* The source's failure came first, and often caused the other. */
    if (run.pulled == PULL_FAILED)
        *err = failure;
    else if (ok && publisher->halted)
        *err = publisher->halt;
    return ok && run.pulled != PULL_FAILED && !publisher->halted;
}
