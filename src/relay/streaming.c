#include "relay/streaming.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "publish/chunks.h"
#include "publish/publisher.h"
#include "publish/source_catch_up.h"
#include "publish/source_table.h"
#include "relay/preflight.h"
#include "relay/watchdog.h"

enum {
    REPORT_MS = 60000,
    NO_CATCH_UP_MS = 600000, /* after a round that got nowhere */
};

struct streaming {
    struct relay_job *job;
    struct session *session;
    struct health *health;
    struct db *db; /* the target's */
    struct source *stream, *backlog, *catch_up;
    struct publisher *publisher;
    struct watchdog *watchdog;
    int64_t reported_ms, reported;
};

static bool tend(void *pointer, struct error *err)
{
    struct streaming *streaming = pointer;
    health_beat(streaming->health);
    int64_t published = publisher_counts(streaming->publisher).published;
    if (clock_ms() - streaming->reported_ms >= REPORT_MS && published > streaming->reported) {
        log_info("published %s events; confirmed up to %s",
                 number_text(published - streaming->reported).text,
                 lsn_text(source_slot_confirmed(streaming->stream)).text);
        streaming->reported_ms = clock_ms();
        streaming->reported = published;
    }
    return watchdog_check(streaming->watchdog, err) && source_slot_tend(streaming->stream, err);
}

static bool raise_epoch(struct db *db, const char *slot, struct error *err)
{
    const char *raise = "UPDATE walpost.relay SET epoch = epoch + 1 WHERE slot = $1";
    db->lock_timeout_ms = 1000;
    if (db_begin(db, err) && db_exec(db, err, raise, slot))
        return true;
    if (strcmp(err->sqlstate, "55P03") != 0 || !db_rollback(db))
        return false;
    db->lock_timeout_ms = 5000;
    return (db_begin(db, err) && db_exec(db, err, "SELECT walpost.evict($1)", slot) &&
            db_exec(db, err, raise, slot)) ||
           FAIL_PREFIX(err, "could not lock the relay's row in walpost.relay");
}

/* Holding the slot keeps other relays from starting, and the new epoch keeps the last one from
 * writing. Only then is the record final. */
static bool claim(struct streaming *streaming, struct error *err)
{
    struct session *session = streaming->session;
    const struct state *state = &session->state;
    struct db *db = streaming->db;
    if (!raise_epoch(db, session->names.slot, err) ||
        !state_read(db, session->names.slot, &session->state, err))
        return false;
    if (!state->slot.exists) {
        error_set(err, ERROR_TRANSIENT, "the server at postgres.url has no slot \"%s\"",
                  state->name);
        return FAIL_HINT(err, "postgres.replication_url must lead to the same server");
    }
    if (!state->recorded || *state->owed)
        return FAIL(err, ERROR_TRANSIENT, "another process is setting slot \"%s\" up", state->name);
    if (!continuity_check(state, &session->history, err) ||
        !db_exec(db, err, "UPDATE walpost.relay SET system_id = $2, timeline = $3 WHERE slot = $1",
                 state->name, session->history.system_id,
                 number_text(session->history.timeline).text) ||
        !db_commit(db, err))
        return false;
    if (state->timeline && state->timeline != session->history.timeline)
        log_info("the failover slot has followed a promotion, from timeline %d to %d",
                 state->timeline, session->history.timeline);
    source_slot_resume(streaming->stream, state->position, state->epoch);
    return true;
}

/* A stream decodes again from the oldest WAL that the slot holds, and after catching up that is far
 * back. Advancing the slot to where it already stands lets go of it, ten times as fast. */
static bool release_wal(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    if (state->slot.confirmed_lsn < state->slot.restart_lsn + (64 << 20))
        return true;
    int64_t usual_ms = session->db->timeout_ms;
    session->db->timeout_ms = 120000;
    bool ok = db_exec(session->db, err, "SELECT pg_replication_slot_advance($1, $2)", state->name,
                      lsn_text(state->position.done_lsn).text);
    session->db->timeout_ms = usual_ms;
    return ok;
}

static bool open_streaming(struct streaming *streaming, struct error *err)
{
    struct session *session = streaming->session;
    const struct relay_config *relay = &session->config->relay;
    streaming->db = db_open(session->config, DB_POOLED, err);
    if (!streaming->db || !release_wal(session, err))
        return false;
    streaming->db->keep_waiting = db_until_stop;
    struct slot_plan slot = {session->outbox,
                             session->state.name,
                             session->state.plugin,
                             session->state.publication,
                             session->state.position.done_lsn,
                             streaming->job->until_lsn,
                             relay->stall_timeout_ms << MIN(streaming->job->stalls, 10)};
    streaming->stream = source_slot_open(session->replication, session->db, &slot, err);
    if (!streaming->stream)
        return preflight_explain_wal2json(session->db, true, err);
    if (!claim(streaming, err))
        return false;
    struct publisher_plan plan = {
        .outbox = session->outbox,
        .target = {streaming->db, session->outbox, session->state.name},
        .on_refusal = relay->on_bad_event == ON_BAD_EVENT_PARK ? REFUSAL_PARKS : REFUSAL_STOPS,
        .tend = tend,
        .context = streaming,
    };
    streaming->publisher = publisher_new(&plan, err);
    if (streaming->publisher)
        streaming->watchdog = watchdog_start(session);
    return streaming->publisher != NULL;
}

static bool record_backlog(void *pointer, struct db *db, const struct checkpoint *batch,
                           struct error *err)
{
    const struct state *state = &((struct streaming *)pointer)->session->state;
    const struct position *at = &batch->position;
    return db_exec(db, err, "SELECT walpost.advance_backlog($1, $2, $3, $4, $5)", state->name,
                   number_text(state->epoch).text, number_text((int64_t)at->done_lsn).text,
                   number_text((int64_t)at->commit_lsn).text,
                   number_text((int64_t)at->ordinal).text);
}

/* The stream waits, unread, until the older rows are out. */
static bool publish_backlog(struct streaming *streaming, struct error *err)
{
    const struct session *session = streaming->session;
    g_autoptr(PGresult) first =
        db_query(streaming->db, err,
                 "SELECT chunk, done, sum(size - done) OVER ()"
                 " FROM walpost.backlog WHERE slot = $1 ORDER BY chunk LIMIT 1",
                 session->state.name);
    if (!first || PQntuples(first) == 0)
        return first != NULL;
    log_info("publishing %s rows of %s that are older than the slot", db_text(first, 0, 2),
             session->outbox->table->sql_name);
    g_autofree char *chunks = g_strdup_printf(
        "SELECT chunk, ids FROM walpost.backlog WHERE slot = '%s'", session->state.name);
    g_autofree char *rows = chunks_rows_query(session->outbox);
    struct table_plan plan = {
        session->outbox,
        "backfill",
        chunks,
        rows,
        {.commit_lsn = (lsn_t)db_number(first, 0, 0), .ordinal = (uint64_t)db_number(first, 0, 1)},
        record_backlog,
        streaming};
    streaming->backlog =
        source_table_open(&plan, publisher_keep_waiting, streaming->publisher, err);
    if (!streaming->backlog || !publisher_run(streaming->publisher, streaming->backlog, err))
        return false;
    if (!stop_requested())
        g_clear_pointer(&streaming->backlog, source_close);
    return true;
}

static bool has_ended(const struct streaming *streaming)
{
    lsn_t until = streaming->job->until_lsn;
    return stop_requested() || (until && streaming->stream->start.done_lsn > until);
}

static bool catch_up(struct streaming *streaming, struct catch_up plan, struct error *err)
{
    struct position from = streaming->stream->start;
    log_info("catching up on %s of WAL", size_text((int64_t)(plan.end_lsn - from.done_lsn)).text);
    streaming->catch_up = source_catch_up_open(streaming->stream, plan, streaming->publisher);
    if (!publisher_run(streaming->publisher, streaming->catch_up, err))
        return false;
    if (position_equal(from, streaming->stream->start))
        streaming->job->catch_up_after_ms = clock_ms() + NO_CATCH_UP_MS;
    streaming->job->starts_again = !has_ended(streaming);
    return true;
}

static bool follow(struct streaming *streaming, struct error *err)
{
    while (!has_ended(streaming)) {
        struct catch_up plan = {0};
        if (clock_ms() >= streaming->job->catch_up_after_ms &&
            !catch_up_plan(streaming->db, streaming->stream, &plan, err))
            return false;
        if (plan.end_lsn)
            return catch_up(streaming, plan, err);
        if (!publisher_run(streaming->publisher, streaming->stream, err))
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
    ok = ok && publish_backlog(&streaming, err) && (stop_requested() || stream(&streaming, err));
    if (streaming.watchdog) {
        /* Where it cut the stream, its reason is the real one. */
        if (!ok && err->kind == ERROR_TRANSIENT)
            ok = watchdog_check(streaming.watchdog, err) && ok;
        watchdog_stop(streaming.watchdog, ok);
    }
    if (ok)
        await_confirmation(&streaming);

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
    return ok;
}
