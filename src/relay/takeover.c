#include "relay/takeover.h"

#include "publish/marks.h"
#include "relay/features.h"
#include "relay/joining.h"
#include "relay/messages.h"

enum {
    WORTHWHILE_BYTES = 64 << 20
};

/* A stream decodes again from the oldest WAL that the slot holds, and after catching up that is far
 * back. Advancing the slot to where it already stands lets go of it, ten times as fast. But it
 * reads that WAL too, and a transaction that has been open for most of it keeps it from letting go.
 */
static const char advance_slot[] =
    "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots WHERE slot_name = "
    "$1"
    " AND age(pg_snapshot_xmin(pg_current_snapshot())::xid) < age(catalog_xmin) / 2";

bool takeover_release_wal(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    struct db *db = session->db;
    if (state->slot.confirmed_lsn < state->slot.restart_lsn + WORTHWHILE_BYTES ||
        !slot_advances_safely(PQserverVersion(db->conn)))
        return true;
    if (!db_begin(db, err))
        return false;
    bool ok = db_exec(db, err, advance_slot, state->name, lsn_text(state->position.done_lsn).text);
    /* Where it ran into the statement's time limit, the stream does the work, and takes longer. */
    bool may_go_on = ok || strcmp(err->sqlstate, "57014") == 0;
    if (!db_rollback(db) && may_go_on)
        return FAIL(err, ERROR_TRANSIENT, "lost the connection to PostgreSQL");
    return may_go_on;
}

static bool check_record(struct session *session, struct db *db, struct error *err)
{
    const struct state *state = &session->state;
    if (!state_read(db, session->names.slot, &session->state, err))
        return false;
    if (!state->slot.exists) {
        error_set(err, ERROR_TRANSIENT, "the server at postgres.url has no slot \"%s\"",
                  state->name);
        return FAIL_HINT(err, "postgres.replication_url must lead to the same server");
    }
    if (!state->recorded || *state->owed)
        return FAIL(err, ERROR_TRANSIENT, "another process is setting slot \"%s\" up", state->name);
    if (state->has_many && !session->outboxes->is_many)
        return FAIL(err, ERROR_TRANSIENT, "slot \"%s\" has just been given more tables",
                    state->name);
    return continuity_check(state, &session->history, err);
}

/* Marks come first, since a table that joins has its pending rows listed. */
static bool update_tables(struct session *session, struct db *db, struct early_rows *early_rows,
                          struct error *err)
{
    const struct state *state = &session->state;
    if (!marks_apply_deferred(db, state->name, session->outboxes, err))
        return false;
    int64_t usual_ms = db->timeout_ms;
    db->timeout_ms = 0;
    bool ok = db_begin(db, err) && state_guard(db, state, err) &&
              joining_update(session, db, err) &&
              early_rows_update(early_rows, db, state->name, session->outboxes,
                                state->position.done_lsn, err) &&
              db_commit(db, err);
    db->timeout_ms = usual_ms;
    return ok;
}

bool takeover_run(struct session *session, struct db *db, struct early_rows *early_rows,
                  struct error *err)
{
    const struct state *state = &session->state;
    const struct history *history = &session->history;
    if (!state_begin_epoch(db, session->names.slot, err) ||
        !messages_take_over(db, session->config, session->names.slot, err) ||
        !check_record(session, db, err) ||
        !state_set_history(db, state->name, history->system_id, history->timeline, err) ||
        !features_record(db, state->name, session->outboxes, err) || !db_commit(db, err))
        return false;
    if (state->timeline && state->timeline != history->timeline)
        log_info("the failover slot has followed a promotion, from timeline %d to %d",
                 state->timeline, history->timeline);
    return update_tables(session, db, early_rows, err);
}
