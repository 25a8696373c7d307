#include "relay/streaming.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "publish/source_catch_up.h"
#include "relay/backlog.h"
#include "relay/exactly_once.h"
#include "relay/preflight.h"
#include "relay/published.h"
#include "relay/takeover.h"
#include "relay/timer.h"
#include "relay/watchdog.h"

enum {
    REPORT_MS = 60000,
};

struct streaming {
    struct relay_job *job;
    struct session *session;
    struct health *health;
    struct db *db; /* the checkpoints' */
    struct source *stream, *backlog, *catch_up;
    struct publisher *publisher;
    struct watchdog *watchdog;
    struct early_rows early_rows;
    GHashTable *suspended; /* as in struct slot_plan */
    struct exactly_once exactly_once;
    struct published published;
    int64_t reported_ms, reported;
};

static bool tend(void *pointer, struct error *err)
{
    struct streaming *streaming = pointer;
    health_beat(streaming->health);
    int64_t published = publisher_counts(streaming->publisher).published;
    if (clock_ms() - streaming->reported_ms >= REPORT_MS && published > streaming->reported) {
        log_info("published %s; confirmed up to %s",
                 count_text(published - streaming->reported, "event").text,
                 lsn_text(source_slot_confirmed(streaming->stream)).text);
        streaming->reported_ms = clock_ms();
        streaming->reported = published;
    }
    return watchdog_check(streaming->watchdog, err) && source_slot_tend(streaming->stream, err);
}

/* Taking over can list a large table, and the server ends a stream that is silent meanwhile. */
static bool keep_stream_alive(void *pointer)
{
    struct streaming *streaming = pointer;
    struct error ignored; /* the first read meets it again */
    health_beat(streaming->health);
    return source_slot_tend(streaming->stream, &ignored) && !stop_requested();
}

static bool record_position(void *pointer, struct db *db, const struct checkpoint *batch,
                            struct error *err)
{
    struct streaming *streaming = pointer;
    const struct state *state = &streaming->session->state;
    return state_advance(db, state, batch->position, err) &&
           early_rows_cross_off(&streaming->early_rows, db, state->name, batch, err) &&
           published_record(&streaming->published, db, streaming->session, batch, err);
}

static bool record_backlog(void *pointer, struct db *db, const struct checkpoint *batch,
                           struct error *err)
{
    struct streaming *streaming = pointer;
    const struct state *state = &streaming->session->state;
    return backlog_advance(db, state->name, state->epoch, batch->position, err) &&
           published_record(&streaming->published, db, streaming->session, batch, err);
}

static bool check_tables(void *session, struct db *db, bool *is_stale, struct error *err)
{
    return table_watch_check(&((struct session *)session)->watch, db, is_stale, err);
}

static bool is_unpublished(void *pointer, const struct event *event,
                           struct record *record G_GNUC_UNUSED)
{
    return !early_rows_went_first(&((struct streaming *)pointer)->early_rows, event);
}

static bool is_listed(void *early_rows, const struct outbox *outbox, lsn_t commit_lsn)
{
    return early_rows_cover(early_rows, outbox, commit_lsn);
}

static bool take_slot(struct streaming *streaming, struct error *err)
{
    struct session *session = streaming->session;
    struct relay_job *job = streaming->job;
    streaming->suspended = served_suspended(session->db, &session->state, session->outboxes, err);
    if (!streaming->suspended)
        return false;
    struct slot_plan slot = {
        .outboxes = session->outboxes,
        .slot = session->state.name,
        .plugin = session->state.plugin,
        .publication = session->state.publication,
        .start_lsn = session->state.position.done_lsn,
        .stall_timeout_ms = session->config->relay.stall_timeout_ms << MIN(job->stalls, 10),
        .loaded = session->loaded,
        .columns_may_be_new = session->columns_may_be_new,
        .suspended = streaming->suspended,
    };
    if (!takeover_release_wal(session, err))
        return false;
    streaming->stream = source_slot_open(session->replication, session->db, &slot, err);
    if (!streaming->stream)
        return strcmp(slot.plugin, "wal2json") == 0
                   ? preflight_explain_wal2json(session->db, true, err)
                   : false;
    streaming->db->keep_waiting = keep_stream_alive;
    streaming->db->context = streaming;
    if (!takeover_run(session, streaming->db, &streaming->early_rows, err))
        return false;
    source_slot_resume(streaming->stream, session->state.position, record_position, streaming);
    /* Only past that point is it known which of a new table's rows the stream does not show. */
    if (job->until_lsn && streaming->early_rows.awaits_stream)
        job->until_lsn = MAX(job->until_lsn, streaming->early_rows.last_lsn);
    struct decoding *decoding = source_slot_decoding(streaming->stream);
    decoding->plan.until_lsn = job->until_lsn;
    decoding->is_listed = is_listed;
    decoding->context = &streaming->early_rows;
    return true;
}

static bool open_streaming(struct streaming *streaming, struct error *err)
{
    struct session *session = streaming->session;
    streaming->db = db_open(session->config, DB_POOLED, err);
    if (!streaming->db || !take_slot(streaming, err))
        return false;
    struct publisher_plan plan = session_publisher_plan(session, streaming->db);
    plan.target.check = check_tables;
    plan.target.context = session;
    plan.choose = streaming->early_rows.published ? is_unpublished : NULL;
    plan.tend = tend;
    plan.context = streaming;
    enum exactly_once_use use =
        streaming->job->recovering ? EXACTLY_ONCE_RECOVERY : EXACTLY_ONCE_RELAY;
    if (!exactly_once_plan(&streaming->exactly_once, session, use, &plan, err))
        return false;
    streaming->publisher = publisher_new(&plan, err);
    if (!streaming->publisher)
        return false;
    streaming->watchdog = watchdog_start(session);
    return true;
}

/* The stream waits, unread, until the older rows are out. */
static bool publish_backlog(struct streaming *streaming, struct error *err)
{
    const struct session *session = streaming->session;
    struct table_plan plan;
    int64_t count = 0;
    if (!backlog_plan(streaming->db, session->state.name, session->outboxes, &plan, &count, err))
        return false;
    if (count == 0)
        return true;
    log_info("publishing %s of %s that the stream does not have", count_text(count, "row").text,
             session->state.outbox);
    plan.record = record_backlog;
    plan.context = streaming;
    streaming->backlog =
        source_table_open(&plan, publisher_keep_waiting, streaming->publisher, err);
    g_free((char *)plan.chunks);
    if (!streaming->backlog || !publisher_run(streaming->publisher, streaming->backlog, err))
        return false;
    if (!stop_requested())
        g_clear_pointer(&streaming->backlog, source_close);
    return true;
}

static bool has_passed_early_rows(const struct streaming *streaming)
{
    lsn_t lsn = streaming->early_rows.next_lsn;
    return lsn && streaming->stream->start.done_lsn >= lsn;
}

static bool finish_early_rows(struct streaming *streaming, struct error *err)
{
    const struct session *session = streaming->session;
    struct db *db = streaming->db;
    db->lock_timeout_ms = 5000;
    return db_begin(db, err) && state_guard(db, &session->state, err) &&
           early_rows_update(&streaming->early_rows, db, session->state.name, session->outboxes,
                             streaming->stream->start.done_lsn, err) &&
           db_commit(db, err) && publish_backlog(streaming, err);
}

/* Whether the tables have changed, so that only a new session can go on. */
static bool is_stale(const struct streaming *streaming)
{
    return publisher_is_stale(streaming->publisher) ||
           source_slot_decoding(streaming->stream)->is_stale;
}

static bool has_ended(const struct streaming *streaming)
{
    lsn_t until = streaming->job->until_lsn;
    return stop_requested() || is_stale(streaming) ||
           (until && streaming->stream->start.done_lsn > until);
}

/* Closes the source only where this stream can go on. */
static bool catch_up(struct streaming *streaming, struct catch_up plan, struct error *err)
{
    struct position from = streaming->stream->start;
    log_info("catching up on %s of WAL", size_text((int64_t)(plan.end_lsn - from.done_lsn)).text);
    streaming->catch_up = source_catch_up_open(streaming->stream, plan, streaming->publisher);
    if (!publisher_run(streaming->publisher, streaming->catch_up, err))
        return false;
    struct catch_up_outcome outcome = source_catch_up_outcome(streaming->catch_up);
    if (!is_stale(streaming))
        streaming->job->catch_up_after_ms = clock_ms() + outcome.pause_ms;
    if (outcome.stream_is_usable && !has_ended(streaming) && !has_passed_early_rows(streaming))
        g_clear_pointer(&streaming->catch_up, source_close);
    else
        streaming->job->starts_again = !has_ended(streaming) || has_passed_early_rows(streaming);
    return true;
}

static bool follow(struct streaming *streaming, struct error *err)
{
    while (!has_ended(streaming)) {
        struct catch_up plan = {0};
        if (clock_ms() >= streaming->job->catch_up_after_ms &&
            !catch_up_plan(streaming->db, streaming->stream, &plan, err))
            return false;
        if (plan.end_lsn && !catch_up(streaming, plan, err))
            return false;
        if (streaming->catch_up)
            return true;
        source_slot_decoding(streaming->stream)->pause_lsn = streaming->early_rows.next_lsn;
        if (!publisher_run(streaming->publisher, streaming->stream, err))
            return false;
        bool may_go_on = !stop_requested() && !is_stale(streaming);
        if (may_go_on && has_passed_early_rows(streaming) && !finish_early_rows(streaming, err))
            return false;
    }
    return true;
}

static bool stream(struct streaming *streaming, struct error *err)
{
    const struct state *state = &streaming->session->state;
    log_info("streaming %s from slot \"%s\" (%s) at %s", state->outbox, state->name, state->plugin,
             lsn_text(state->position.done_lsn).text);
    bool ok = follow(streaming, err);
    bool moved = source_slot_confirmed(streaming->stream) > state->position.done_lsn;
    streaming->job->stalls =
        (moved ? 0 : streaming->job->stalls) + source_slot_stalled(streaming->stream);
    return ok;
}

/* Closing a socket with unread input resets it, which can cost the server the last status. */
static void await_confirmation(struct streaming *streaming)
{
    struct session *session = streaming->session;
    lsn_t lsn = source_slot_confirmed(streaming->stream);
    struct slot slot;
    struct error ignored;
    session->db->keep_waiting = NULL;
    session->db->timeout_ms = 1000;
    for (int64_t end_ms = clock_ms() + (stop_requested() ? 2000 : 30000);
         clock_ms() < end_ms && source_slot_tend(streaming->stream, &ignored) &&
         state_read_slot(session->db, session->state.name, &slot, &ignored) &&
         slot.confirmed_lsn < lsn;)
        g_usleep(2000);
    if (!streaming->job->starts_again)
        log_info("stopped; confirmed up to %s", lsn_text(lsn).text);
}

bool streaming_run(struct relay_job *job, struct session *session, struct health *health,
                   struct error *err)
{
    struct streaming streaming = {job, session, health, .reported_ms = clock_ms()};
    bool ok = open_streaming(&streaming, err);
    if (ok)
        health_up(health);
    ok = ok && publish_backlog(&streaming, err);
    if (ok && !stop_requested() && !is_stale(&streaming))
        ok = stream(&streaming, err);
    if (ok && is_stale(&streaming))
        job->starts_again = true;
    if (stop_requested())
        job->starts_again = false;
    if (streaming.watchdog) {
        /* Where it cut the stream, its reason is the real one. */
        if (!ok && err->kind == ERROR_TRANSIENT)
            ok = watchdog_check(streaming.watchdog, err) && ok;
        watchdog_stop(streaming.watchdog, ok);
    }
    if (ok)
        await_confirmation(&streaming);
    if (ok && job->until_lsn && !job->starts_again)
        ok = timer_publish_waiting(session, err);

    /* The slot is freed first, for a standby or a server that is shutting down. */
    g_clear_pointer(&session->replication, db_close);
    if (streaming.publisher) {
        job->published += publisher_counts(streaming.publisher).published;
        job->parked += publisher_counts(streaming.publisher).refused;
        publisher_free(streaming.publisher);
    }
    g_clear_pointer(&streaming.backlog, source_close);
    g_clear_pointer(&streaming.catch_up, source_close);
    g_clear_pointer(&streaming.stream, source_close);
    g_clear_pointer(&streaming.db, db_close);
    early_rows_clear(&streaming.early_rows);
    g_clear_pointer(&streaming.suspended, g_hash_table_unref);
    return ok;
}
