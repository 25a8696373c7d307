#include "relay/flow.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "pipeline/chunks.h"
#include "pipeline/pipeline.h"
#include "pipeline/source_spool.h"
#include "pipeline/source_table.h"
#include "relay/keeper.h"
#include "relay/preflight.h"

enum {
    REPORT_MS = 60000,
    NO_CATCH_UP_MS = 600000, /* after a round that got nowhere */
};

struct flow {
    struct relay_job *job;
    struct site *site;
    struct health *health;
    struct db *db; /* the ledger's */
    struct source *stream, *backlog, *spool;
    struct pipeline *pipeline;
    struct keeper *keeper;
    int64_t reported_ms, reported;
};

static bool tend(void *pointer, struct error *err)
{
    struct flow *flow = pointer;
    health_beat(flow->health);
    int64_t published = pipeline_tally(flow->pipeline).published;
    if (clock_ms() - flow->reported_ms >= REPORT_MS && published > flow->reported) {
        log_info("published %s events; confirmed up to %s",
                 number_text(published - flow->reported).text,
                 lsn_text(source_slot_confirmed(flow->stream)).text);
        flow->reported_ms = clock_ms();
        flow->reported = published;
    }
    return keeper_check(flow->keeper, err) && source_slot_tend(flow->stream, err);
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
static bool claim(struct flow *flow, struct error *err)
{
    struct site *site = flow->site;
    const struct state *state = &site->state;
    struct db *db = flow->db;
    if (!raise_epoch(db, site->names.slot, err) ||
        !state_read(db, site->names.slot, &site->state, err))
        return false;
    if (!state->slot.exists) {
        error_set(err, ERROR_TRANSIENT, "the server at postgres.url has no slot \"%s\"",
                  state->name);
        return FAIL_HINT(err, "postgres.replication_url must lead to the same server");
    }
    if (!state->recorded || *state->owed)
        return FAIL(err, ERROR_TRANSIENT, "another process is setting slot \"%s\" up", state->name);
    if (!continuity_check(state, &site->history, err) ||
        !db_exec(db, err, "UPDATE walpost.relay SET system_id = $2, timeline = $3 WHERE slot = $1",
                 state->name, site->history.system_id, number_text(site->history.timeline).text) ||
        !db_commit(db, err))
        return false;
    if (state->timeline && state->timeline != site->history.timeline)
        log_info("the failover slot has followed a promotion, from timeline %d to %d",
                 state->timeline, site->history.timeline);
    source_slot_resume(flow->stream, state->position, state->epoch);
    return true;
}

/* A stream decodes again from the oldest WAL that the slot holds, and after catching up that is far
 * back. Advancing the slot to where it already stands lets go of it, ten times as fast. */
static bool release_wal(struct site *site, struct error *err)
{
    const struct state *state = &site->state;
    if (state->slot.confirmed_lsn < state->slot.restart_lsn + (64 << 20))
        return true;
    int64_t usual_ms = site->db->timeout_ms;
    site->db->timeout_ms = 120000;
    bool ok = db_exec(site->db, err, "SELECT pg_replication_slot_advance($1, $2)", state->name,
                      lsn_text(state->position.done_lsn).text);
    site->db->timeout_ms = usual_ms;
    return ok;
}

static bool open_flow(struct flow *flow, struct error *err)
{
    struct site *site = flow->site;
    const struct relay_config *relay = &site->config->relay;
    flow->db = db_open(site->config, DB_POOLED, err);
    if (!flow->db || !release_wal(site, err))
        return false;
    flow->db->keep_waiting = db_until_stop;
    struct slot_plan slot = {site->outbox,
                             site->state.name,
                             site->state.plugin,
                             site->state.publication,
                             site->state.position.done_lsn,
                             flow->job->until_lsn,
                             relay->stall_timeout_ms << MIN(flow->job->stalls, 10)};
    flow->stream = source_slot_open(site->replication, site->db, &slot, err);
    if (!flow->stream)
        return preflight_explain_wal2json(site->db, true, err);
    if (!claim(flow, err))
        return false;
    struct pipeline_plan plan = {
        .outbox = site->outbox,
        .ledger = {flow->db, site->outbox, site->state.name},
        .on_refusal = relay->on_bad_event == ON_BAD_EVENT_PARK ? REFUSAL_PARKS : REFUSAL_STOPS,
        .tend = tend,
        .context = flow,
    };
    flow->pipeline = pipeline_new(&plan, err);
    if (flow->pipeline)
        flow->keeper = keeper_start(site);
    return flow->pipeline != NULL;
}

static bool record_backlog(void *pointer, struct db *db, const struct batch *batch,
                           struct error *err)
{
    const struct state *state = &((struct flow *)pointer)->site->state;
    const struct position *at = &batch->position;
    return db_exec(db, err, "SELECT walpost.advance_backlog($1, $2, $3, $4, $5)", state->name,
                   number_text(state->epoch).text, number_text((int64_t)at->done_lsn).text,
                   number_text((int64_t)at->commit_lsn).text,
                   number_text((int64_t)at->ordinal).text);
}

/* The stream waits, unread, until the older rows are out. */
static bool publish_backlog(struct flow *flow, struct error *err)
{
    const struct site *site = flow->site;
    g_autoptr(PGresult) first =
        db_query(flow->db, err,
                 "SELECT chunk, done, sum(size - done) OVER ()"
                 " FROM walpost.backlog WHERE slot = $1 ORDER BY chunk LIMIT 1",
                 site->state.name);
    if (!first || PQntuples(first) == 0)
        return first != NULL;
    log_info("publishing %s rows of %s that are older than the slot", db_text(first, 0, 2),
             site->outbox->table->sql_name);
    g_autofree char *chunks = g_strdup_printf(
        "SELECT chunk, ids FROM walpost.backlog WHERE slot = '%s'", site->state.name);
    g_autofree char *rows = chunks_rows_query(site->outbox);
    struct table_plan plan = {
        site->outbox,
        "backfill",
        chunks,
        rows,
        {.commit_lsn = (lsn_t)db_number(first, 0, 0), .ordinal = (uint64_t)db_number(first, 0, 1)},
        record_backlog,
        flow};
    flow->backlog = source_table_open(&plan, pipeline_keep_waiting, flow->pipeline, err);
    if (!flow->backlog || !pipeline_run(flow->pipeline, flow->backlog, err))
        return false;
    if (!stop_requested())
        g_clear_pointer(&flow->backlog, source_close);
    return true;
}

static bool has_ended(const struct flow *flow)
{
    lsn_t until = flow->job->until_lsn;
    return stop_requested() || (until && flow->stream->start.done_lsn > until);
}

static bool catch_up(struct flow *flow, struct catch_up plan, struct error *err)
{
    struct position from = flow->stream->start;
    log_info("catching up on %s of WAL", size_text((int64_t)(plan.end_lsn - from.done_lsn)).text);
    flow->spool = source_spool_open(flow->stream, plan, flow->pipeline);
    if (!pipeline_run(flow->pipeline, flow->spool, err))
        return false;
    if (position_equal(from, flow->stream->start))
        flow->job->catch_up_after_ms = clock_ms() + NO_CATCH_UP_MS;
    flow->job->starts_again = !has_ended(flow);
    return true;
}

static bool follow(struct flow *flow, struct error *err)
{
    while (!has_ended(flow)) {
        struct catch_up plan = {0};
        if (clock_ms() >= flow->job->catch_up_after_ms &&
            !catch_up_plan(flow->db, flow->stream, &plan, err))
            return false;
        if (plan.end_lsn)
            return catch_up(flow, plan, err);
        if (!pipeline_run(flow->pipeline, flow->stream, err))
            return false;
    }
    return true;
}

static bool stream(struct flow *flow, struct error *err)
{
    const struct state *state = &flow->site->state;
    log_info("streaming %s from slot \"%s\" (%s) at %s", state->outbox, state->name, state->plugin,
             lsn_text(state->position.done_lsn).text);
    bool ok = follow(flow, err);
    bool moved = source_slot_confirmed(flow->stream) > state->position.done_lsn;
    flow->job->stalls = (moved ? 0 : flow->job->stalls) + source_slot_stalled(flow->stream);
    return ok;
}

/* Closing a socket with unread input resets it, which can cost the server the last status. */
static void await_confirmation(struct flow *flow)
{
    struct site *site = flow->site;
    lsn_t lsn = source_slot_confirmed(flow->stream);
    struct slot slot;
    struct error ignored;
    site->db->keep_waiting = NULL;
    site->db->timeout_ms = 1000;
    for (int64_t end_ms = clock_ms() + (stop_requested() ? 2000 : 30000);
         clock_ms() < end_ms && source_slot_tend(flow->stream, &ignored) &&
         state_read_slot(site->db, site->state.name, &slot, &ignored) && slot.confirmed_lsn < lsn;)
        g_usleep(2000);
    if (!flow->job->starts_again)
        log_info("stopped; confirmed up to %s", lsn_text(lsn).text);
}

bool flow_run(struct relay_job *job, struct site *site, struct health *health, struct error *err)
{
    struct flow flow = {job, site, health, .reported_ms = clock_ms()};
    bool ok = open_flow(&flow, err);
    if (ok)
        health_up(health);
    ok = ok && publish_backlog(&flow, err) && (stop_requested() || stream(&flow, err));
    if (flow.keeper) {
        /* Where it cut the stream, its reason is the real one. */
        if (!ok && err->kind == ERROR_TRANSIENT)
            ok = keeper_check(flow.keeper, err) && ok;
        keeper_stop(flow.keeper, ok);
    }
    if (ok)
        await_confirmation(&flow);

    /* The slot is freed first, for a standby or a server that is shutting down. */
    g_clear_pointer(&site->replication, db_close);
    if (flow.pipeline) {
        job->published += pipeline_tally(flow.pipeline).published;
        job->parked += pipeline_tally(flow.pipeline).refused;
        pipeline_free(flow.pipeline);
    }
    g_clear_pointer(&flow.backlog, source_close);
    g_clear_pointer(&flow.spool, source_close);
    g_clear_pointer(&flow.stream, source_close);
    g_clear_pointer(&flow.db, db_close);
    return ok;
}
