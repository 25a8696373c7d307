#include "relay/provision.h"

#include "base/clock.h"
#include "base/health.h"
#include "base/stop.h"
#include "base/text.h"
#include "db/sql.h"
#include "publish/chunks.h"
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

static PGresult *query_patiently(struct db *db, const char *sql, const char *reason,
                                 struct error *err)
{
    struct db usual = *db;
    struct patience patience = {reason, clock_ms() + 3000};
    db->timeout_ms = 0;
    db->keep_waiting = keep_waiting;
    db->context = &patience;
    PGresult *result = db_query(db, err, sql);
    db->timeout_ms = usual.timeout_ms;
    db->keep_waiting = usual.keep_waiting;
    db->context = usual.context;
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
    return db_begin(db, err) &&
           db_exec(db, err, "SELECT walpost.enlist($1, $2, $3, $4, $5, $6, $7, $8)",
                   session->names.slot, session->outbox->table->sql_name, plugin, publication,
                   backfill_name(owed), adopted ? "true" : "false", session->history.system_id,
                   number_text(session->history.timeline).text) &&
           db_commit(db, err) && session_reread(session, err);
}

char *provision_list_sql(const struct outbox *outbox, const char *slot, enum backfill rows)
{
    g_autofree char *condition =
        g_strdup_printf("%s AND NOT EXISTS (SELECT FROM walpost.parked p WHERE p.slot = '%s'"
                        " AND p.event_id = o.%s::text)",
                        rows == BACKFILL_ALL    ? "true"
                        : rows == BACKFILL_NONE ? "false"
                                                : outbox->is_pending,
                        slot, outbox_column(outbox, outbox->layout.id)->sql_name);
    g_autofree char *chunks = chunks_of_outbox(outbox, condition);
    return g_strdup_printf(
        "WITH listed AS (INSERT INTO walpost.backlog (slot, chunk, size, ids)\n"
        "  SELECT '%1$s', chunk + (SELECT coalesce(max(chunk), 0) FROM walpost.backlog"
        " WHERE slot = '%1$s'), cardinality(ids), ids\n  FROM (%2$s) chunks\n"
        "  WHERE EXISTS (SELECT FROM walpost.relay WHERE slot = '%1$s' AND owed IS NOT NULL)"
        " RETURNING size)\n"
        "SELECT sum(size) AS older_rows FROM listed",
        slot, chunks);
}

static bool list_rows(struct session *session, enum backfill rows, int64_t *listed,
                      struct error *err)
{
    g_autofree char *sql = provision_list_sql(session->outbox, session->names.slot, rows);
    g_autoptr(PGresult) result =
        query_patiently(session->db, sql, "listing the rows that are older than the slot", err);
    if (!result)
        return FAIL_PREFIX(err, "could not list the rows of %s", session->outbox->table->sql_name);
    *listed = db_number(result, 0, 0);
    return true;
}

bool provision_list(struct session *session, enum backfill rows, struct error *err)
{
    int64_t listed = 0;
    const char *owe = "UPDATE walpost.relay SET owed = $2 WHERE slot = $1";
    return db_exec(session->db, err, "BEGIN") &&
           db_exec(session->db, err, owe, session->names.slot, backfill_name(rows)) &&
           list_rows(session, rows, &listed, err) &&
           db_exec(session->db, err, owe, session->names.slot, NULL) && db_commit(session->db, err);
}

/* `snapshot` may be NULL. */
static bool pay_debt(struct session *session, const char *snapshot, int64_t *listed,
                     struct error *err)
{
    enum backfill rows = BACKFILL_PENDING;
    while (rows < BACKFILL_NONE && strcmp(backfill_name(rows), session->state.owed) != 0)
        rows++;
    g_autofree char *literal = sql_literal(snapshot);
    g_autofree char *begin =
        g_strconcat("BEGIN ISOLATION LEVEL REPEATABLE READ;",
                    snapshot ? "SET TRANSACTION SNAPSHOT " : NULL, literal, NULL);
    bool ok = db_exec(session->db, err, begin) &&
              db_exec(session->db, err, "SET LOCAL jit = off") &&
              list_rows(session, rows, listed, err) &&
              db_exec(session->db, err, "SELECT walpost.listed($1)", session->names.slot) &&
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
    if (!pay_debt(session, made ? db_text(made, 0, 2) : NULL, listed, err)) {
        if (made && !state_drop_slot(session->db, state->name, &later))
            log_failure(LOG_WARNING, &later);
        return false;
    }
    if (!replay_slot_ensure(session->db, session->config, &session->names, &later))
        log_failure(LOG_WARNING, &later);
    return session_reread(session, err);
}

bool provision_heal(struct session *session, enum backfill rows, struct error *err)
{
    struct state old = session->state;
    const struct table *table = session->outbox->table;
    const char *publication = *old.publication ? old.publication : NULL;
    int64_t listed = 0;
    struct slot replay_slot;
    if (!preflight_table(session->db, table, old.plugin, err) ||
        (publication && !preflight_publication(session->db, table, publication, err)) ||
        !preflight_free_slots(session->db, !old.slot.exists, err) ||
        !state_drop_slot(session->db, old.name, err) ||
        !provision_record(session, old.plugin, publication, rows, false, err) ||
        !provision_slot(session, &listed, err) ||
        !state_read_slot(session->db, session->names.replay_slot, &replay_slot, err))
        return false;

    lsn_t from = old.position.done_lsn;
    lsn_t to = session->state.position.done_lsn;
    log_warning("made slot \"%s\" anew after a gap from %s to %s; publishing %s rows of %s: %s",
                old.name, lsn_text(from).text, lsn_text(to).text, backfill_name(rows),
                table->sql_name, number_text(listed).text);
    if (replay_slot_reaches(session->config, &replay_slot, from, to) &&
        from >= session->state.blind_before)
        log_warning("rows deleted since are gone, unless `walpost replay --from %s --to %s` is run "
                    "within replay.window",
                    lsn_text(from).text, lsn_text(to).text);
    else
        log_warning(
            "rows deleted since are gone, as `walpost replay --from` no longer reaches them");
    return true;
}
