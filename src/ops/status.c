#include "ops/status.h"

#include "cleanup/halves.h"
#include "due/waiting.h"
#include "inbox/store/counts.h"
#include "inbox/store/rejected.h"
#include "ops/lock.h"
#include "ops/status_tables.h"
#include "parked/parked.h"
#include "relay/backlog.h"
#include "relay/continuity.h"
#include "relay/replay_slot.h"
#include "relay/served.h"

static bool read_slot_figures(struct db *db, const struct names *names, struct relay_status *status,
                              struct error *err)
{
    g_autoptr(PGresult) row = db_query(
        db, err,
        "SELECT pg_current_wal_lsn(), extract(epoch FROM clock_timestamp()) * 1000, safe_wal_size,"
        " host(client_addr)"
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
    return backlog_count(db, names->slot, &status->backfill_left, err);
}

/* Counts the rows of a query. */
static bool count_query(struct db *db, const char *query, struct row_count *rows, struct error *err)
{
    g_autofree char *from = g_strdup_printf("(%s) counted", query);
    return row_count_read(db, from, "true", rows, err);
}

static bool count_own_tables(struct db *db, struct relay_status *status, struct error *err)
{
    const char *slot = status->state.name;
    g_autofree char *parked = parked_query(slot);
    struct row_count waiting;
    if (!row_count_prepare(db, err) || !count_query(db, parked, &status->dead, err) ||
        !scheduled_status(db, slot, &status->scheduled, err) ||
        !waiting_count(db, slot, &waiting, err))
        return false;
    status->scheduled.events.count += waiting.count;
    status->scheduled.events.exact &= waiting.exact;
    return true;
}

static bool check_lock(struct db *db, struct relay_status *status, struct error *err)
{
    if (status->state.has_many)
        return true;
    if (!lock_find(db, status->state.outbox, &status->locked, err))
        return false;
    if (status->locked)
        status->trouble = *err;
    return true;
}

static void table_status_clear(void *pointer)
{
    struct table_status *table = pointer;
    g_free(table->name);
    g_free(table->trouble);
}

/* One transaction saves round trips, as each statement outside one needs its own settings. */
static bool read_slot(struct db *db, const struct config *config, struct relay_status *status,
                      struct error *err)
{
    struct names names = names_resolve(config, db->database);
    if (!db_begin(db, err) || !state_require(db, names.slot, &status->state, err))
        return false;
    status->broken = !continuity_check(&status->state, NULL, &status->trouble);
    if (!read_slot_figures(db, &names, status, err))
        return false;
    if (status->replay_lsn &&
        !replay_slot_reach_ms(db, names.slot, status->replay_lsn, &status->replay_ms, err))
        return false;
    return count_own_tables(db, status, err) && db_commit(db, err);
}

/* An only table stays the same for as long as the slot is sound. */
static bool refresh_outboxes(struct db *db, const struct config *config, struct outboxes **outboxes,
                             struct error *err)
{
    if (*outboxes && (*outboxes)->is_many) {
        g_autofree char *fingerprint = outboxes_fingerprint(db, config, err);
        if (!fingerprint)
            return false;
        if (!g_str_equal(fingerprint, (*outboxes)->fingerprint))
            g_clear_pointer(outboxes, outboxes_free);
    }
    if (!*outboxes)
        *outboxes = outboxes_load(db, config, err);
    return *outboxes != NULL;
}

/* `details` may be NULL. */
static bool read_relay(struct db *db, const struct config *config, struct outboxes **outboxes,
                       struct relay_status *status, struct status *details, struct error *err)
{
    *status = (struct relay_status){.replay_ms = -1};
    if (!read_slot(db, config, status, err))
        return false;
    if (details && status->state.has_many) {
        details->losses = served_losses(db, status->state.name, err);
        if (!details->losses)
            return false;
    }
    /* The table may be what is broken. */
    if (status->broken) {
        g_clear_pointer(outboxes, outboxes_free);
        return true;
    }
    if (!check_lock(db, status, err))
        return false;
    if (status->locked)
        return true;
    if (!refresh_outboxes(db, config, outboxes, err) ||
        !continuity_check_outboxes(&status->state, *outboxes, err))
        return false;
    if (details && (*outboxes)->is_many) {
        details->tables = g_array_new(FALSE, FALSE, sizeof(struct table_status));
        g_array_set_clear_func(details->tables, table_status_clear);
    }
    return status_count_tables(db, *outboxes, status, details ? details->tables : NULL, err);
}

bool status_sample_relay(struct db *db, const struct config *config, struct outboxes **outboxes,
                         struct relay_status *status, struct error *err)
{
    return read_relay(db, config, outboxes, status, NULL, err);
}

static bool handlers_stand_out(const struct config *config, const PGresult *handlers)
{
    for (int row = 0; row < PQntuples(handlers); row++) {
        const struct handler_config *handler = config->handlers->pdata[row];
        if (handler->fan_out || handler_traits(handler)->is_claimed ||
            db_bool(handlers, row, HANDLER_PAUSED) || db_number(handlers, row, HANDLER_HELD_MS) > 0)
            return true;
    }
    return false;
}

static bool read_inbox_details(struct db *db, const struct inbox *inbox, struct status *details,
                               struct error *err)
{
    if (details->inbox->skipped.count > 0) {
        details->skipped_types = inbox_skipped_types(db, inbox, err);
        if (!details->skipped_types)
            return false;
    }
    if (inbox->config->handlers->len == 0)
        return true;
    details->handlers = inbox_handler_counts(db, inbox, err);
    if (!details->handlers)
        return false;
    details->handlers_stand_out = handlers_stand_out(inbox->config, details->handlers);
    return true;
}

static bool count_inbox(struct db *db, const struct inbox *inbox, struct inbox_status *status,
                        struct error *err)
{
    struct inbox_counts counts;
    struct row_count rejected;
    g_autofree char *query = rejected_query(inbox);
    if (!inbox_count(db, inbox, &counts, err) || !row_count_begin(db, err) ||
        !count_query(db, query, &rejected, err))
        return false;
    status->backlog = counts.backlog;
    status->retrying = counts.retrying;
    status->skipped = counts.skipped;
    status->oldest_ms = counts.oldest_ms;
    status->dead = counts.dead;
    status->dead.count += rejected.count;
    status->dead.exact &= rejected.exact;
    return db_commit(db, err);
}

/* `details` may be NULL. */
static bool read_inbox(struct db *db, const struct config *config, struct inbox_status *status,
                       struct status *details, struct error *err)
{
    *status = (struct inbox_status){0};
    g_autofree char *name = inbox_resolve_name(db, config, err);
    if (!name || !lock_find(db, name, &status->locked, err))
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
    if (!table_require_visible(db, inbox->table, err)) {
        status->hidden = err->kind == ERROR_OPERATOR && !*err->sqlstate;
        status->trouble = *err;
        return status->hidden;
    }
    if (!count_inbox(db, inbox, status, err))
        return false;
    return !details || read_inbox_details(db, inbox, details, err);
}

bool status_of_inbox(struct db *db, const struct config *config, struct inbox_status *status,
                     struct error *err)
{
    return read_inbox(db, config, status, NULL, err);
}

struct status *status_sample(struct db *db, const struct config *config, struct outboxes **outboxes,
                             struct error *err)
{
    GUARD(status_free) struct status *status = g_new0(struct status, 1);
    status->config = config;
    unsigned halves = halves_of(config, db);
    if (halves & HALF_OUTBOX) {
        status->relay = g_new(struct relay_status, 1);
        if (!read_relay(db, config, outboxes, status->relay, status, err))
            return NULL;
    }
    if (halves & HALF_INBOX) {
        status->inbox = g_new(struct inbox_status, 1);
        if (!read_inbox(db, config, status->inbox, status, err))
            return NULL;
    }
    return g_steal_pointer(&status);
}

struct status *status_read(const struct config *config, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
    GUARD(outboxes_free) struct outboxes *outboxes = NULL;
    return db ? status_sample(db, config, &outboxes, err) : NULL;
}

void status_free(struct status *status)
{
    g_free(status->relay);
    g_free(status->inbox);
    g_clear_pointer(&status->tables, g_array_unref);
    PQclear(status->skipped_types);
    PQclear(status->handlers);
    PQclear(status->losses);
    g_free(status);
}
