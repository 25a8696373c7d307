#include "ops/status.h"

#include "db/sql.h"
#include "inbox/store/inbox.h"
#include "ops/lock.h"
#include "outbox/names.h"
#include "relay/continuity.h"

static bool read_slot_figures(struct db *db, const struct names *names, struct relay_status *status,
                              struct error *err)
{
    g_autoptr(PGresult) row = db_query(
        db, err,
        "SELECT pg_current_wal_lsn(), extract(epoch FROM clock_timestamp()) * 1000, safe_wal_size,"
        " host(client_addr), (SELECT sum(size - done) FROM walpost.backlog WHERE slot = $1)"
        " FROM (VALUES (1)) AS one LEFT JOIN pg_replication_slots ON slot_name = $1"
        " LEFT JOIN pg_stat_replication ON pid = active_pid",
        names->slot);
    struct slot trailing;
    if (!row || !state_read_slot(db, names->replay_slot, &trailing, err))
        return false;
    const struct state *state = &status->state;
    lsn_t now = db_lsn(row, 0, 0);
    lsn_t done = MAX(state->position.done_lsn, state->slot.confirmed_lsn);
    if (status->broken)
        done = state->position.done_lsn;
    if (done && done < now) {
        status->lag_bytes = (int64_t)(now - done);
        status->lag_ms = MAX(db_number(row, 0, 1) - state->position.time_us / 1000, 0);
    }
    lsn_t oldest = now;
    if (state->slot.restart_lsn && !state->slot.invalidated)
        oldest = MIN(oldest, state->slot.restart_lsn);
    if (trailing.restart_lsn && !trailing.invalidated) {
        oldest = MIN(oldest, trailing.restart_lsn);
        status->replay_lsn = trailing.confirmed_lsn;
    }
    status->retained_bytes = (int64_t)(now - oldest);
    bool unlimited = !db_text(row, 0, 2) && state->slot.exists && !state->slot.invalidated;
    status->room_bytes = unlimited ? -1 : MAX(db_number(row, 0, 2), 0);
    g_strlcpy(status->holder_address, PQgetvalue(row, 0, 3), sizeof status->holder_address);
    status->backfill_left = db_number(row, 0, 4);
    return true;
}

static bool read_replay_reach(struct db *db, struct relay_status *status, struct error *err)
{
    status->replay_ms = -1;
    if (!status->replay_lsn)
        return true;
    g_autoptr(PGresult) row = db_query(db, err,
                                       "SELECT extract(epoch FROM now() - min(at)) * 1000"
                                       " FROM walpost.waypoint WHERE slot = $1 AND lsn >= $2",
                                       status->state.name, lsn_text(status->replay_lsn).text);
    if (row && db_text(row, 0, 0))
        status->replay_ms = MAX(db_number(row, 0, 0), 0);
    return row != NULL;
}

static bool count_events(struct db *db, const struct config *config, struct relay_status *status,
                         struct error *err)
{
    g_autofree char *slot = sql_literal(status->state.name);
    g_autofree char *is_ours = g_strconcat("slot = ", slot, NULL);
    /* The table may be what is broken. */
    bool readable = !status->broken && !status->locked;
    GUARD(outbox_free) struct outbox *outbox = readable ? outbox_load(db, config, err) : NULL;
    if (readable && (!outbox || !continuity_check_config(&status->state, outbox, err)))
        return false;
    return row_count_begin(db, err) &&
           row_count_read(db, "walpost.parked", is_ours, &status->dead, err) &&
           (!outbox || outbox->after_publish == AFTER_KEEP ||
            row_count_read(db, outbox->table->sql_name, outbox->is_pending, &status->pending,
                           err)) &&
           db_commit(db, err);
}

bool status_of_relay(struct db *db, const struct config *config, struct relay_status *status,
                     struct error *err)
{
    *status = (struct relay_status){0};
    struct names names = names_resolve(config, db->database);
    if (!state_require(db, names.slot, &status->state, err))
        return false;
    status->broken = !continuity_check(&status->state, NULL, &status->trouble);
    if (!status->broken && !lock_find(db, config->outbox.table, &status->locked, err))
        return false;
    if (status->locked)
        status->trouble = *err;
    return read_slot_figures(db, &names, status, err) && read_replay_reach(db, status, err) &&
           count_events(db, config, status, err);
}

static bool read_oldest(struct db *db, const struct inbox *inbox, struct inbox_status *status,
                        struct error *err)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT extract(epoch FROM now() - min(received_at)) * 1000 FROM ("
        "(SELECT received_at FROM %1$s WHERE " INBOX_IS_FRESH " ORDER BY sequence LIMIT 1)"
        " UNION ALL (SELECT received_at FROM %1$s WHERE " INBOX_IS_RETRYING " LIMIT %2$d)) AS old",
        inbox->name, ROW_COUNT_EXACT_MAX);
    g_autoptr(PGresult) row = db_query(db, err, sql);
    if (row)
        status->oldest_ms = MAX(db_number(row, 0, 0), 0);
    return row != NULL;
}

bool status_of_inbox(struct db *db, const struct config *config, struct inbox_status *status,
                     struct error *err)
{
    *status = (struct inbox_status){0};
    if (!lock_find(db, config->inbox.table, &status->locked, err))
        return false;
    if (status->locked) {
        g_strlcpy(status->table, config->inbox.table, sizeof status->table);
        status->trouble = *err;
        return true;
    }
    GUARD(inbox_free) struct inbox *inbox = inbox_load(db, config, err);
    if (!inbox)
        return false;
    g_strlcpy(status->table, inbox->name, sizeof status->table);
    g_autofree char *is_ours = g_strconcat("inbox = ", inbox->literal, NULL);
    struct row_count rejected;
    if (!row_count_begin(db, err) ||
        !row_count_read(db, inbox->name, INBOX_IS_PENDING, &status->backlog, err) ||
        !row_count_read(db, inbox->name, INBOX_IS_RETRYING, &status->retrying, err) ||
        !row_count_read(db, inbox->name, INBOX_IS_DEAD, &status->dead, err) ||
        !row_count_read(db, "walpost.inbox_rejected", is_ours, &rejected, err) ||
        !read_oldest(db, inbox, status, err))
        return false;
    status->dead.count += rejected.count;
    status->dead.exact &= rejected.exact;
    return db_commit(db, err);
}
