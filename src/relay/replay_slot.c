#include "relay/replay_slot.h"

#include "base/text.h"

static bool copy_slot(struct db *db, const struct names *names, struct error *err)
{
    if (!db_exec(db, err, "SELECT pg_copy_logical_replication_slot($1, $2)", names->slot,
                 names->replay_slot))
        return FAIL_PREFIX(err, "could not make the replay slot \"%s\"", names->replay_slot);
    return true;
}

bool replay_slot_ensure(struct db *db, const struct config *config, const struct names *names,
                        struct error *err)
{
    struct slot live;
    struct slot replay_slot;
    if (!state_read_slot(db, names->slot, &live, err) ||
        !state_read_slot(db, names->replay_slot, &replay_slot, err))
        return false;
    bool wanted = config->replay.window_ms > 0;
    bool usable = replay_slot.exists && !replay_slot.invalidated &&
                  strcmp(replay_slot.plugin, live.plugin) == 0;
    if (wanted && usable)
        return true;
    if (replay_slot.exists && !state_drop_slot(db, names->replay_slot, err))
        return false;
    return !wanted || copy_slot(db, names, err);
}

bool replay_slot_is_heavy(struct db *db, const struct config *config, const struct names *names,
                          bool *heavy, struct error *err)
{
    g_autoptr(PGresult) found =
        db_query(db, err,
                 "SELECT FROM pg_replication_slots live, pg_replication_slots replay_slot"
                 " WHERE live.slot_name = $1 AND replay_slot.slot_name = $2"
                 " AND replay_slot.restart_lsn < live.restart_lsn"
                 " AND pg_current_wal_lsn() - replay_slot.restart_lsn > $3",
                 names->slot, names->replay_slot, number_text(config->replay.max_wal_bytes).text);
    *heavy = found && PQntuples(found) > 0;
    return found != NULL;
}

/* A slot holds some WAL before its position too, so a quarter of the budget is left for that. */
static int64_t most_behind_bytes(const struct config *config)
{
    return config->replay.max_wal_bytes / 4 * 3;
}

bool replay_slot_reaches(const struct config *config, const struct slot *replay_slot, lsn_t from,
                         lsn_t end)
{
    return replay_slot->exists && !replay_slot->invalidated && replay_slot->confirmed_lsn <= from &&
           from < end && end - from < (lsn_t)most_behind_bytes(config) &&
           end - replay_slot->restart_lsn < (lsn_t)config->replay.max_wal_bytes;
}

static bool advance(struct db *db, const struct names *names, lsn_t target, struct error *err)
{
    int64_t usual_ms = db->timeout_ms;
    db->timeout_ms = 0;
    bool ok = true;
    /* The first pass moves the position. Only a second one lets go of the WAL before it. */
    for (int pass = 0; ok && pass < 2; pass++)
        ok = db_exec(db, err,
                     "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots"
                     " WHERE slot_name = $1 AND confirmed_flush_lsn <= $2",
                     names->replay_slot, lsn_text(target).text);
    db->timeout_ms = usual_ms;
    if (!ok)
        return FAIL_PREFIX(err, "could not advance the replay slot \"%s\"", names->replay_slot);
    return true;
}

/* Notes a waypoint. `*target` is where the replay slot should move to, or 0. */
static bool find_target(struct db *db, const struct config *config, const struct names *names,
                        lsn_t *target, struct error *err)
{
    /* While a long transaction holds both slots back, a move frees nothing, and would read all the
     * WAL since that began. */
    g_autoptr(PGresult) found =
        db_query(db, err,
                 "SELECT target FROM walpost.pass_waypoint($1, $2 * interval '1 ms', $3) target,"
                 " pg_replication_slots live, pg_replication_slots replay_slot"
                 " WHERE live.slot_name = $1 AND replay_slot.slot_name = $4"
                 " AND replay_slot.confirmed_flush_lsn < target"
                 " AND replay_slot.restart_lsn < live.restart_lsn",
                 names->slot, number_text(config->replay.window_ms).text,
                 number_text(most_behind_bytes(config)).text, names->replay_slot);
    if (!found)
        return FAIL_PREFIX(err, "could not move the replay slot \"%s\"", names->replay_slot);
    *target = PQntuples(found) > 0 ? db_lsn(found, 0, 0) : 0;
    return true;
}

bool replay_slot_follow(struct db *db, const struct config *config, const struct names *names,
                        struct error *err)
{
    if (!replay_slot_ensure(db, config, names, err))
        return false;
    if (config->replay.window_ms == 0)
        return true;
    lsn_t target = 0;
    if (!find_target(db, config, names, &target, err))
        return false;
    if (target && !advance(db, names, target, err))
        return false;
    bool heavy = false;
    if (!replay_slot_is_heavy(db, config, names, &heavy, err))
        return false;
    if (!heavy)
        return true;
    /* A transaction that was long open keeps it from letting go. */
    log_info("the replay slot held more than replay.max_wal, so replays now start from here");
    return state_drop_slot(db, names->replay_slot, err) && copy_slot(db, names, err);
}

bool replay_slot_reach_ms(struct db *db, const char *slot, lsn_t replay_lsn, int64_t *reach_ms,
                          struct error *err)
{
    g_autoptr(PGresult) row = db_query(db, err,
                                       "SELECT extract(epoch FROM now() - min(at)) * 1000"
                                       " FROM walpost.waypoint WHERE slot = $1 AND lsn >= $2",
                                       slot, lsn_text(replay_lsn).text);
    if (!row)
        return false;
    *reach_ms = db_text(row, 0, 0) ? MAX(db_number(row, 0, 0), 0) : -1;
    return true;
}

bool replay_slot_check(struct db *db, const struct config *config, const struct names *names,
                       struct error *err)
{
    if (config->replay.window_ms == 0)
        return true;
    /* A relay notes a waypoint as it starts, and then a hundred in each window. It moves the slot
     * under its own role and application name. */
    g_autoptr(PGresult) found = db_query(
        db, err,
        "SELECT user_of_slot.pid, greatest(relay.backend_start, (SELECT max(at)"
        " FROM walpost.waypoint WHERE slot = $1)) < now() - $3 * interval '1 ms' / 100 - "
        "'2min'::interval"
        " FROM pg_replication_slots live JOIN pg_stat_activity relay ON relay.pid = live.active_pid"
        " JOIN pg_replication_slots replay_slot ON replay_slot.slot_name = $2"
        " LEFT JOIN pg_stat_activity user_of_slot ON user_of_slot.pid = replay_slot.active_pid"
        " AND user_of_slot.application_name <> relay.application_name WHERE live.slot_name = $1",
        names->slot, names->replay_slot, number_text(config->replay.window_ms).text);
    bool heavy = false;
    if (!found || !replay_slot_is_heavy(db, config, names, &heavy, err))
        return false;
    if (PQntuples(found) == 0)
        return true;
    if (db_text(found, 0, 0))
        error_set(err, ERROR_OPERATOR, "server process %s is using it", db_text(found, 0, 0));
    else if (heavy)
        error_set(err, ERROR_OPERATOR, "it holds more WAL than replay.max_wal");
    else if (db_bool(found, 0, 1))
        error_set(err, ERROR_OPERATOR, "the last move is more than two minutes overdue");
    else
        return true;
    error_prefix(err, "the running relay is not moving the replay slot \"%s\"", names->replay_slot);
    return FAIL_HINT(err, "the relay's log says why; replay.window = 0s gives the slot up");
}
