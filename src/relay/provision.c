#include "relay/provision.h"

#include "base/clock.h"
#include "base/health.h"
#include "base/stop.h"
#include "base/text.h"
#include "db/sql.h"
#include "publish/marks.h"
#include "relay/admission.h"
#include "relay/backlog.h"
#include "relay/features.h"
#include "relay/joining.h"
#include "relay/preflight.h"
#include "relay/replay_slot.h"

const char *backfill_name(enum backfill rows)
{
    return (const char *const[]){
        [BACKFILL_PENDING] = "pending", [BACKFILL_ALL] = "all", [BACKFILL_NONE] = "none"}[rows];
}

/* A wait with no time limit, which says after a while what it is for. */
struct patience {
    const char *reason;
    int64_t tell_ms;
    struct db *db;
    struct db usual;
};

static bool keep_waiting(void *pointer)
{
    struct patience *patience = pointer;
    health_beat(health_get("relay"));
    if (clock_ms() >= patience->tell_ms) {
        log_info("%s", patience->reason);
        patience->tell_ms = clock_ms() + 60000;
    }
    return !stop_requested();
}

static void patience_begin(struct patience *patience, struct db *db, const char *reason)
{
    *patience = (struct patience){reason, clock_ms() + 3000, db, *db};
    db->timeout_ms = 0;
    db->keep_waiting = keep_waiting;
    db->context = patience;
}

static void patience_end(const struct patience *patience)
{
    patience->db->timeout_ms = patience->usual.timeout_ms;
    patience->db->keep_waiting = patience->usual.keep_waiting;
    patience->db->context = patience->usual.context;
}

static PGresult *query_patiently(struct db *db, const char *sql, const char *reason,
                                 struct error *err)
{
    struct patience patience;
    patience_begin(&patience, db, reason);
    PGresult *result = db_query(db, err, sql);
    patience_end(&patience);
    return result;
}

bool provision_lock(struct session *session, struct error *err)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT pg_advisory_lock(hashtext('walpost.slot'), hashtext('%s'))", session->names.slot);
    return db_discard(query_patiently(session->db, sql,
                                      "waiting for another process that sets the slot up", err));
}

bool provision_unlock(struct session *session, struct error *err)
{
    return db_exec(session->db, err, "SELECT pg_advisory_unlock_all()");
}

bool provision_record(struct session *session, const char *plugin, const char *publication,
                      enum backfill owed, bool adopted, struct error *err)
{
    struct db *db = session->db;
    const struct outboxes *outboxes = session->outboxes;
    struct new_state state = {
        .name = session->names.slot,
        .outbox = outboxes->is_many ? NULL : outboxes->items[0]->name,
        .patterns = outboxes->is_many ? session->config->outbox.table : NULL,
        .plugin = plugin,
        .publication = publication,
        .owed = backfill_name(owed),
        .adopted = adopted,
        .system_id = session->history.system_id,
        .timeline = session->history.timeline,
    };
    return db_begin(db, err) && state_start_anew(db, &state, err) &&
           joining_start_anew(session, db, err) && features_record(db, state.name, outboxes, err) &&
           db_commit(db, err) && session_reread(session, err);
}

char *provision_list_sql(const struct outbox *outbox, const char *slot, enum backfill rows)
{
    g_autofree char *is_wanted = backlog_condition(outbox, slot, rows);
    g_autofree char *is_owed = state_owes_condition(slot);
    g_autofree char *condition = g_strdup_printf("%s\n  AND %s", is_wanted, is_owed);
    return backlog_list_sql(outbox, slot, condition, false);
}

static bool list_rows(struct session *session, enum backfill rows, bool only_marked,
                      int64_t *listed, struct error *err)
{
    const struct outboxes *outboxes = session->outboxes;
    const char *slot = session->names.slot;
    struct patience patience;
    patience_begin(&patience, session->db, "listing the rows that are older than the slot");
    bool ok = db_exec(session->db, err, "SET LOCAL jit = off");
    for (size_t i = 0; ok && rows != BACKFILL_NONE && i < outboxes->count; i++) {
        if (only_marked && outboxes->items[i]->after_publish == AFTER_KEEP)
            continue;
        g_autofree char *condition = backlog_condition(outboxes->items[i], slot, rows);
        ok = backlog_list(session->db, slot, outboxes, outboxes->items[i], condition, listed, err);
    }
    patience_end(&patience);
    return ok;
}

bool provision_list(struct session *session, enum backfill rows, struct error *err)
{
    int64_t listed = 0;
    return db_exec(session->db, err, "BEGIN") &&
           list_rows(session, rows, rows == BACKFILL_PENDING, &listed, err) &&
           db_commit(session->db, err);
}

/* `snapshot` may be NULL. */
static bool list_owed_rows(struct session *session, const char *snapshot, int64_t *listed,
                           struct error *err)
{
    enum backfill rows = BACKFILL_PENDING;
    while (rows < BACKFILL_NONE && strcmp(backfill_name(rows), session->state.owed) != 0)
        rows++;
    g_autofree char *literal = sql_literal(snapshot);
    g_autofree char *begin =
        g_strconcat("BEGIN ISOLATION LEVEL REPEATABLE READ;",
                    snapshot ? "SET TRANSACTION SNAPSHOT " : NULL, literal, NULL);
    bool ok = db_exec(session->db, err, begin) && list_rows(session, rows, false, listed, err) &&
              state_set_listed(session->db, session->names.slot, err) &&
              db_commit(session->db, err);
    if (!ok)
        db_rollback(session->db);
    return ok;
}

bool provision_slot(struct session *session, int64_t *listed, struct error *err)
{
    const struct state *state = &session->state;
    g_autoptr(PGresult) made = NULL;
    if (!state->slot.exists) {
        g_autofree char *create =
            slot_create_command(state->name, state->plugin, PQserverVersion(session->db->conn));
        made = query_patiently(session->replication, create,
                               "making the slot waits for the open transactions to end", err);
        if (!made)
            return FAIL_PREFIX(err, "could not make slot \"%s\"", state->name);
    }
    struct error later;
    if (!list_owed_rows(session, made ? db_text(made, 0, 2) : NULL, listed, err)) {
        if (made && !state_drop_slot(session->db, state->name, &later))
            log_failure(LOG_WARNING, &later);
        return false;
    }
    if (!replay_slot_ensure(session->db, session->config, &session->names, &later))
        log_failure(LOG_WARNING, &later);
    return session_reread(session, err);
}

static void report_lost_rows(const struct session *session, bool may_replay, lsn_t from, lsn_t to)
{
    if (may_replay && from >= session->state.blind_before)
        log_warning("rows deleted since are gone, unless `walpost replay --from %s --to %s` is run "
                    "within replay.window",
                    lsn_text(from).text, lsn_text(to).text);
    else
        log_warning(
            "rows deleted since are gone, as `walpost replay --from` no longer reaches them");
}

/* No change to a table or a publication hides a message from the replay slot. */
static void report_lost_messages(bool may_replay, lsn_t from, lsn_t to)
{
    g_autofree char *remedy =
        may_replay ? g_strdup_printf("run `walpost replay --from %s --to %s --table 'walpost.*'` "
                                     "within replay.window",
                                     lsn_text(from).text, lsn_text(to).text)
                   : g_strdup("they are lost, unless the application writes them again");
    log_error("messages committed from %s to %s were not published, and no table holds them; %s",
              lsn_text(from).text, lsn_text(to).text, remedy);
}

/* A gap that concerns only the table leaves the slot with the only copy of its messages. */
static bool check_messages_survive(struct session *session, struct error *err)
{
    const struct state *state = &session->state;
    lsn_t from = state->position.done_lsn;
    if (!state->slot.exists || state->slot.invalidated || state->slot.confirmed_lsn > from)
        return true;
    struct slot replay_slot;
    lsn_t now = 0;
    if (!state_now(session->db, &now, err) ||
        !state_read_slot(session->db, session->names.replay_slot, &replay_slot, err))
        return false;
    if (session->config->replay.window_ms > 0 &&
        replay_slot_reaches(session->config, &replay_slot, from, now + 1))
        return true;
    error_set(
        err, ERROR_OPERATOR,
        "only slot \"%s\" holds the messages committed after %s, so a new one would lose them",
        state->name, lsn_text(from).text);
    return FAIL_HINT(err,
                     "stop the writers, run `walpost replay --from %s --table 'walpost.*'` and "
                     "`SELECT pg_drop_replication_slot('%s')`, and then recover",
                     lsn_text(from).text, state->name);
}

bool provision_recover(struct session *session, enum backfill rows, struct error *err)
{
    struct state old = session->state;
    struct outboxes *outboxes = session->outboxes;
    const char *publication = *old.publication ? old.publication : NULL;
    int64_t listed = 0;
    struct slot replay_slot;
    /* A new slot would be just as blind to a table that the publication does not pass on. Of many,
     * such a table has been left out already. */
    if (publication && !admission_check_publication(session->db, publication, err))
        return false;
    if (!outboxes->is_many &&
        !admission_run(session->db, outboxes, (struct admission){0, old.plugin, publication}, err))
        return false;
    bool has_messages = outbox_config_has_messages(&session->config->outbox);
    if (has_messages && !check_messages_survive(session, err))
        return false;
    /* Should this process die on the way, nothing else would say where the gap began. */
    if (has_messages)
        log_warning("a new slot will not have the messages committed after %s",
                    lsn_text(old.position.done_lsn).text);
    if (!marks_apply_deferred(session->db, old.name, outboxes, err) ||
        !preflight_free_slots(session->db, !old.slot.exists, err) ||
        !state_drop_slot(session->db, old.name, err) ||
        !provision_record(session, old.plugin, publication, rows, false, err) ||
        !provision_slot(session, &listed, err) ||
        !state_read_slot(session->db, session->names.replay_slot, &replay_slot, err))
        return false;

    lsn_t from = old.position.done_lsn;
    lsn_t to = session->state.position.done_lsn;
    bool may_replay = replay_slot_reaches(session->config, &replay_slot, from, to);
    if (session->config->outbox.layout == LAYOUT_MESSAGES) {
        log_warning("made slot \"%s\" anew", old.name);
    } else {
        log_warning("made slot \"%s\" anew after a gap from %s to %s; publishing %s rows of %s: %s",
                    old.name, lsn_text(from).text, lsn_text(to).text, backfill_name(rows),
                    session->state.outbox, number_text(listed).text);
        report_lost_rows(session, may_replay, from, to);
    }
    if (has_messages)
        report_lost_messages(may_replay, from, to);
    return true;
}
