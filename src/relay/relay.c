/* Everything up to the moment at which this process may stream. streaming.c does the rest. */
#include "relay/relay.h"

#include "base/stop.h"
#include "base/text.h"
#include "relay/admission.h"
#include "relay/joining.h"
#include "relay/preflight.h"
#include "relay/provision.h"
#include "relay/streaming.h"
#include "relay/timer.h"

enum {
    RESTART_PAUSE_MS = 20,
    STANDBY_POLL_MS = 400,
    POLLS_A_CHECK = 5, /* of the record, which costs more than a look at the slot */
};

static bool check_setup(const struct relay_job *job, struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    if (!session_load_watched(session, err))
        return false;
    struct outboxes *outboxes = session->outboxes;
    if (!admission_check_encoders(outboxes, err))
        return false;
    /* What has become of an only table's publication shows in its fingerprint, as a gap. */
    struct admission admission = {
        OUTBOX_CHECK_ROLE, state->plugin,
        outboxes->is_many && *state->publication ? state->publication : NULL, job->logged};
    if (!session_connect(session, err) || !preflight_asynchronous(session->db, err) ||
        !admission_run(session->db, outboxes, admission, err))
        return false;
    return true;
}

static bool is_past_the_end(const struct relay_job *job, const struct state *state)
{
    return !job->recovering && !job->starts_again && job->until_lsn &&
           state->slot.confirmed_lsn > job->until_lsn && state->position.done_lsn > job->until_lsn;
}

/* Returns when the slot is free, the holder has done this job's work, or a stop is requested. */
static bool stand_by(struct relay_job *job, struct session *session, struct health *health,
                     struct error *err)
{
    const struct state *state = &session->state;
    g_clear_pointer(&session->replication, db_close);
    for (int polls = 1; state->slot.holder && !is_past_the_end(job, state); polls++) {
        /* The holder may be the last session's own walsender, on its way out. */
        if (job->recovering && polls == 8) {
            error_set(err, ERROR_OPERATOR, "slot \"%s\" is in use by process %d", state->name,
                      state->slot.holder);
            return FAIL_HINT(err, "stop the relays first");
        }
        if (!job->recovering && polls == 2) {
            job->starts_again = false;
            log_info("standby: slot \"%s\" is in use by process %d; waiting to take over",
                     state->name, state->slot.holder);
            health_standby(health);
        }
        health_beat(health);
        if (!stop_sleep_ms(polls == 1 ? STANDBY_POLL_MS / 4 : STANDBY_POLL_MS))
            return true;
        bool checks = job->until_lsn || polls % POLLS_A_CHECK == 0;
        if (!(checks ? session_reread(session, err)
                     : state_read_slot(session->db, state->name, &session->state.slot, err)))
            return false;
        if (checks && state->slot.holder && continuity_is_overtaken(state)) {
            error_set(err, ERROR_OPERATOR,
                      "process %d is no relay, and has taken the events from %s to %s out of slot "
                      "\"%s\"",
                      state->slot.holder, lsn_text(state->position.done_lsn).text,
                      lsn_text(state->slot.confirmed_lsn).text, state->name);
            return FAIL_HINT(err, "stop it, then run `walpost recover`");
        }
    }
    return true;
}

static bool mend(struct relay_job *job, struct session *session, struct error *err)
{
    int64_t listed = 0;
    bool whole = continuity_check(&session->state, &session->history, err);
    if (whole && !job->gap_seen)
        return *session->state.owed ? provision_slot(session, &listed, err) : true;
    if (!job->recovers_gaps)
        return false;
    if (!whole)
        log_warning("%s", err->text);
    if (!provision_recover(session, job->rows, err))
        return false;
    job->has_recovered = true;
    job->gap_seen = job->relists = false;
    return true;
}

/* Leaves a slot that is sound and owes nothing, or one that another process has taken meanwhile. */
static bool prepare_slot(struct relay_job *job, struct session *session, struct error *err)
{
    if (!*session->state.owed && !job->gap_seen &&
        continuity_check(&session->state, &session->history, err))
        return true;
    if (!provision_lock(session, err) || !session_reread(session, err))
        return false;
    if (!session->state.slot.holder && !mend(job, session, err))
        return false;
    return provision_unlock(session, err);
}

/* The stream's own complaint about a gap, such as a missing publication, says less than this. */
static void explain_failure(struct relay_job *job, struct error *err)
{
    struct error gap;
    GUARD(session_close) struct session *session = session_open(job->config, &gap);
    if (!session || !session_reread(session, &gap))
        return;
    if (!continuity_check(&session->state, NULL, &gap)) {
        *err = gap;
    } else if (err->kind == ERROR_GAP || strcmp(err->sqlstate, "42704") == 0) {
        /* A slot can never get past WAL from before its publication was made. */
        err->kind = ERROR_GAP;
        continuity_explain(session->state.position.done_lsn, err);
        job->gap_seen = true;
    }
}

static void remember_drift(const struct config *config)
{
    struct error trouble;
    GUARD(session_close) struct session *session = session_open(config, &trouble);
    if (session && session_reread(session, &trouble) && *session->state.drift &&
        !state_note_gap(session->db, session->state.name, &trouble))
        log_failure(LOG_WARNING, &trouble);
}

/* A promoted server's WAL can end before the point that the old one named. */
static bool fix_end(struct relay_job *job, struct session *session, struct error *err)
{
    lsn_t now = 0;
    if (!job->until_lsn && !timer_deliver_scheduled(session, err))
        return false;
    if (!state_now(session->db, &now, err))
        return false;
    job->until_lsn = job->until_lsn ? MIN(job->until_lsn, now) : now;
    return true;
}

static bool take_slot(struct relay_job *job, struct session *session, struct health *health,
                      bool *done, struct error *err)
{
    if (!check_setup(job, session, err) || (job->until_now && !fix_end(job, session, err)) ||
        (!session->state.slot.holder && !prepare_slot(job, session, err)))
        return false;
    if (session->state.slot.holder) {
        bool ok = stand_by(job, session, health, err);
        *done = session->state.slot.holder != 0;
        return ok;
    }
    if (job->relists && !provision_list(session, job->rows, err))
        return false;
    job->relists = false;
    job->starts_again = false;
    if (streaming_run(job, session, health, err)) {
        *done = !job->starts_again;
        /* The server takes a moment to free the slot, and to make a new table's commit visible. */
        if (!*done)
            stop_sleep_ms(RESTART_PAUSE_MS);
        return true;
    }
    if (err->kind == ERROR_GAP || err->kind == ERROR_OPERATOR)
        explain_failure(job, err);
    return false;
}

/* One of many tables may be dropped at any moment, and the next session does without it. */
static bool has_lost_a_table(const struct session *session, const struct error *err)
{
    return session->outboxes && session->outboxes->is_many && err->kind == ERROR_OPERATOR &&
           (strcmp(err->sqlstate, "42P01") == 0 || strcmp(err->sqlstate, "3F000") == 0);
}

struct relay_job relay_job_of(const struct config *config)
{
    return (struct relay_job){config, .recovers_gaps = config->relay.on_gap == ON_GAP_RECOVER,
                              .rows = BACKFILL_PENDING};
}

bool relay_session(void *pointer, struct health *health, struct error *err)
{
    struct relay_job *job = pointer;
    bool ok = true;
    g_autoptr(GHashTable) logged = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    job->logged = logged;
    /* A standby looks at everything afresh before it takes over. */
    for (bool done = false; ok && !done;) {
        GUARD(session_close) struct session *session = session_open(job->config, err);
        ok = session && take_slot(job, session, health, &done, err);
        if (!ok && session && has_lost_a_table(session, err))
            err->kind = ERROR_TRANSIENT;
    }
    job->logged = NULL;
    if (!ok && (err->kind == ERROR_GAP || err->kind == ERROR_OPERATOR))
        remember_drift(job->config);
    if (!ok && err->kind == ERROR_GAP && outbox_config_has_messages(&job->config->outbox))
        error_hint(
            err, "`walpost recover` makes a new slot and publishes any rows that a table still "
                 "holds; it cannot publish the messages of the gap, but says whether a replay can");
    /* The next session recovers from it. */
    if (!ok && err->kind == ERROR_GAP && job->recovers_gaps)
        err->kind = ERROR_TRANSIENT;
    return ok;
}

static bool recover_once(struct relay_job *job, struct error *err)
{
    struct health *health = health_get("relay");
    job->until_lsn = 0;
    bool ok = relay_session(job, health, err) || (job->gap_seen && relay_session(job, health, err));
    if (!stop_requested())
        return ok;
    error_set(err, ERROR_FAILED, "stopped before the end");
    return FAIL_HINT(err, "run `walpost recover` again");
}

static bool rows_have_a_status(const struct config *config, bool *pending_means_unsent,
                               struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    if (!session || !session_load(session, err))
        return false;
    *pending_means_unsent = outboxes_change_rows(session->outboxes);
    return true;
}

bool relay_recover(const struct config *config, enum backfill rows, struct error *err)
{
    struct relay_job job = {config, .until_now = true, .recovers_gaps = true, .recovering = true,
                            .rows = rows};
    bool pending_means_unsent = false;
    if (!rows_have_a_status(config, &pending_means_unsent, err) || !recover_once(&job, err))
        return false;
    if (!job.has_recovered) {
        /* A sound slot is kept. It was drained first, so what is pending now did not come by it. */
        log_info("there is no gap, so the slot stays");
        job.relists = rows == BACKFILL_ALL || pending_means_unsent;
        if (job.relists && !recover_once(&job, err))
            return false;
    }
    GUARD(session_close) struct session *session = session_open(config, err);
    if (!session || !joining_accept_losses(session->db, session->names.slot, err))
        return false;
    log_info("recovered: published %s and parked %s", count_text(job.published, "event").text,
             number_text(job.parked).text);
    return true;
}
