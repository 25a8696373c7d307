#include "relay/replay_slot.h"

#include "base/text.h"

static bool copy_slot(struct db *db, const struct names *names, struct error *err)
{
    return db_exec(db, err, "SELECT pg_copy_logical_replication_slot($1, $2)", names->slot,
                   names->replay_slot) ||
           FAIL_PREFIX(err, "could not make the replay slot \"%s\"", names->replay_slot);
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
    return (!replay_slot.exists || state_drop_slot(db, names->replay_slot, err)) &&
           (!wanted || copy_slot(db, names, err));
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
    return ok || FAIL_PREFIX(err, "could not advance the replay slot \"%s\"", names->replay_slot);
}

bool replay_slot_follow(struct db *db, const struct config *config, const struct names *names,
                        struct error *err)
{
    if (!replay_slot_ensure(db, config, names, err))
        return false;
    if (config->replay.window_ms == 0)
        return true;
    /* While a long transaction holds both slots back, a move frees nothing, and would read all the
     * WAL since that began. */
    g_autoptr(PGresult) target =
        db_query(db, err,
                 "SELECT target FROM walpost.pass_waypoint($1, $2 * interval '1 ms', $3) target,"
                 " pg_replication_slots live, pg_replication_slots replay_slot"
                 " WHERE live.slot_name = $1 AND replay_slot.slot_name = $4"
                 " AND replay_slot.confirmed_flush_lsn < target AND replay_slot.restart_lsn < "
                 "live.restart_lsn",
                 names->slot, number_text(config->replay.window_ms).text,
                 number_text(most_behind_bytes(config)).text, names->replay_slot);
    bool heavy = false;
    if (!target || (PQntuples(target) > 0 && !advance(db, names, db_lsn(target, 0, 0), err)) ||
        !replay_slot_is_heavy(db, config, names, &heavy, err))
        return false;
    if (!heavy)
        return true;
    /* A transaction that was long open keeps it from letting go. */
    log_info("the replay slot held more than replay.max_wal, so replays now start from here");
    return state_drop_slot(db, names->replay_slot, err) && copy_slot(db, names, err);
}
