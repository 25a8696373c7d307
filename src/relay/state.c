#include "relay/state.h"

#include "base/stop.h"
#include "db/migration.h"

bool state_read_slot(struct db *db, const char *name, struct slot *slot, struct error *err)
{
    g_autoptr(PGresult) result = db_query(db, err, slot_query, name);
    if (result)
        *slot = slot_of(result);
    return result != NULL;
}

#define COPY_TEXT(field, row, column) g_strlcpy(field, PQgetvalue(row, 0, column), sizeof(field))

bool state_read(struct db *db, const char *name, struct state *state, struct error *err)
{
    *state = (struct state){0};
    g_strlcpy(state->name, name, sizeof state->name);
    if (!state_read_slot(db, name, &state->slot, err))
        return false;
    g_autoptr(PGresult) row = db_query(
        db, err,
        "SELECT outbox, fingerprint ->> 'table', plugin, publication, adopted, system_id, timeline,"
        " coalesce(gap, walpost.drift(outbox, publication, fingerprint,"
        " walpost.fingerprint(outbox, publication))),"
        " owed, done_lsn, commit_lsn, ordinal, (extract(epoch FROM done_time) * 1e6)::bigint,"
        " epoch, blind_before FROM walpost.relay WHERE slot = $1",
        name);
    if (!row)
        return false;
    state->recorded = PQntuples(row) > 0;
    if (!state->recorded)
        return true;
    COPY_TEXT(state->outbox, row, 0);
    state->outbox_oid = (Oid)db_number(row, 0, 1);
    COPY_TEXT(state->plugin, row, 2);
    COPY_TEXT(state->publication, row, 3);
    state->adopted = db_bool(row, 0, 4);
    COPY_TEXT(state->system_id, row, 5);
    state->timeline = (int)db_number(row, 0, 6);
    COPY_TEXT(state->drift, row, 7);
    COPY_TEXT(state->owed, row, 8);
    state->position = (struct position){db_lsn(row, 0, 9), db_lsn(row, 0, 10),
                                        (uint64_t)db_number(row, 0, 11), db_number(row, 0, 12)};
    state->epoch = db_number(row, 0, 13);
    state->blind_before = db_lsn(row, 0, 14);
    return true;
}

bool state_require(struct db *db, const char *name, struct state *state, struct error *err)
{
    if (!migration_check(db, "relay", "", err) || !state_read(db, name, state, err))
        return false;
    if (state->recorded)
        return true;
    error_set(err, ERROR_OPERATOR, "no relay is set up for slot \"%s\" in database \"%s\"", name,
              db->database);
    return FAIL_HINT(err, state->slot.exists
                              ? "`walpost init --adopt` takes the slot over from another tool"
                              : "run `walpost init`");
}

bool state_note_gap(struct db *db, const char *name, struct error *err)
{
    return db_begin(db, err) && db_exec(db, err, "SELECT walpost.note_gap($1)", name) &&
           db_commit(db, err);
}

bool state_now(struct db *db, lsn_t *now, struct error *err)
{
    /* Taking a transaction id makes this statement write a commit record. */
    g_autoptr(PGresult) result =
        db_query(db, err, "SELECT pg_current_wal_insert_lsn(), pg_current_xact_id()");
    if (result)
        *now = db_lsn(result, 0, 0);
    return result != NULL;
}

bool state_drop_slot(struct db *db, const char *name, struct error *err)
{
    for (int tries = 1;; tries++) {
        if (db_exec(db, err,
                    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                    " WHERE slot_name = $1 AND database = current_database()",
                    name))
            return true;
        if (strcmp(err->sqlstate, "55006") != 0 || tries == 30 || !stop_sleep_ms(100))
            return FAIL_PREFIX(err, "could not drop slot \"%s\"", name);
    }
}
