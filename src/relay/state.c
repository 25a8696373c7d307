#include "relay/state.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/text.h"
#include "db/migration.h"

/* Stands in the record for the outbox of a slot that has many. */
#define MANY "'walpost.relay_table'"
/* A condition on the record `r`: no row is waiting to be published from its table. */
#define NO_BACKLOG                                                                                 \
    "r.owed IS NULL AND NOT EXISTS (SELECT FROM walpost.backlog b WHERE b.slot = r.slot)"          \
    " AND NOT EXISTS (SELECT FROM walpost.early_row e WHERE e.slot = r.slot)"
#define TABLES_DRIFT "(SELECT min(drift) FROM walpost.changed_tables(slot) WHERE outbox = " MANY ")"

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
        "SELECT coalesce(patterns, outbox), fingerprint ->> 'table', plugin, publication, adopted, "
        "system_id, timeline,"
        " coalesce(gap, walpost.drift(outbox, publication, fingerprint,"
        " walpost.fingerprint(outbox, publication)), " TABLES_DRIFT "),"
        " owed, done_lsn, commit_lsn, ordinal, (extract(epoch FROM done_time) * 1e6)::bigint,"
        " epoch, blind_before, outbox = " MANY ", published FROM walpost.relay WHERE slot = $1",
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
    state->has_many = db_bool(row, 0, 15);
    state->published = db_number(row, 0, 16);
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

static bool note_gap(struct db *db, const char *name, struct error *err)
{
    if (!db_exec(db, err, "SELECT walpost.note_gap($1)", name))
        return false;
    return db_exec(
        db, err, "UPDATE walpost.relay SET gap = " TABLES_DRIFT " WHERE slot = $1 AND gap IS NULL",
        name);
}

bool state_note_gap(struct db *db, const char *name, struct error *err)
{
    return db_begin(db, err) && note_gap(db, name, err) && db_commit(db, err);
}

bool state_start_anew(struct db *db, const struct new_state *state, struct error *err)
{
    if (!note_gap(db, state->name, err))
        return false;
    if (!state->outbox &&
        !db_exec(
            db, err,
            "UPDATE walpost.relay SET first_outbox = outbox WHERE slot = $1 AND outbox <> " MANY,
            state->name))
        return false;
    if (!db_exec(
            db, err, "SELECT walpost.enlist($1, coalesce($2, " MANY "), $3, $4, $5, $6, $7, $8)",
            state->name, state->outbox, state->plugin, state->publication, state->owed,
            state->adopted ? "true" : "false", state->system_id, number_text(state->timeline).text))
        return false;
    return db_exec(db, err, "UPDATE walpost.relay SET patterns = $2 WHERE slot = $1", state->name,
                   state->patterns);
}

bool state_set_listed(struct db *db, const char *name, struct error *err)
{
    return db_exec(db, err, "SELECT walpost.listed($1)", name);
}

bool state_set_outbox(struct db *db, const char *name, const char *table, struct error *err)
{
    return db_exec(db, err, "UPDATE walpost.relay SET outbox = $2 WHERE slot = $1", name, table);
}

bool state_set_history(struct db *db, const char *name, const char *system_id, int timeline,
                       struct error *err)
{
    return db_exec(db, err,
                   "UPDATE walpost.relay SET system_id = $2, timeline = $3 WHERE slot = $1", name,
                   system_id, number_text(timeline).text);
}

bool state_set_patterns(struct db *db, const char *name, const char *patterns, bool *changed,
                        struct error *err)
{
    g_autoptr(PGresult) updated =
        db_query(db, err,
                 "UPDATE walpost.relay SET patterns = $2, ordinal = 0"
                 " WHERE slot = $1 AND patterns IS DISTINCT FROM $2 RETURNING 1",
                 name, patterns);
    if (!updated)
        return false;
    *changed = PQntuples(updated) > 0;
    return true;
}

bool state_set_init_role(struct db *db, const char *name, struct error *err)
{
    return db_exec(
        db, err,
        "UPDATE walpost.relay SET init_role = current_user WHERE slot = $1 AND init_role IS NULL",
        name);
}

bool state_delete(struct db *db, const char *name, bool only_unfinished, struct error *err)
{
    return db_exec(db, err,
                   "DELETE FROM walpost.relay WHERE slot = $1 AND (NOT $2 OR owed IS NOT NULL)",
                   name, only_unfinished ? "true" : "false");
}

bool state_begin_epoch(struct db *db, const char *name, struct error *err)
{
    const char *raise = "UPDATE walpost.relay SET epoch = epoch + 1 WHERE slot = $1";
    db->lock_timeout_ms = 1000;
    if (db_begin(db, err) && db_exec(db, err, raise, name))
        return true;
    if (strcmp(err->sqlstate, "55P03") != 0 || !db_rollback(db))
        return false;
    db->lock_timeout_ms = 5000;
    if (!db_begin(db, err) || !db_exec(db, err, "SELECT walpost.evict($1)", name) ||
        !db_exec(db, err, raise, name))
        return FAIL_PREFIX(err, "could not lock the relay's row in walpost.relay");
    return true;
}

bool state_guard(struct db *db, const struct state *state, struct error *err)
{
    return db_exec(db, err, "SELECT walpost.guard($1, $2)", state->name,
                   number_text(state->epoch).text);
}

bool state_advance(struct db *db, const struct state *state, struct position position,
                   struct error *err)
{
    return db_exec(db, err, "SELECT walpost.advance($1, $2, $3, $4, $5, $6)", state->name,
                   number_text(state->epoch).text, lsn_text(position.done_lsn).text,
                   lsn_text(position.commit_lsn).text, number_text((int64_t)position.ordinal).text,
                   time_text(position.time_us).text);
}

char *state_owes_condition(const char *name)
{
    return g_strdup_printf(
        "EXISTS (SELECT FROM walpost.relay WHERE slot = '%s' AND owed IS NOT NULL)", name);
}

/* A transaction below the slot's catalog_xmin ended before the slot's confirmed position. */
char *state_passed_condition(const char *name)
{
    return g_strdup_printf(
        "age(o.xmin) > (SELECT age(catalog_xmin) FROM walpost.relay r"
        " JOIN pg_replication_slots ON slot_name = r.slot WHERE r.slot = '%s' AND " NO_BACKLOG ")",
        name);
}

bool state_has_passed(struct db *db, const char *name, lsn_t lsn, bool *is_running,
                      bool *has_passed, struct error *err)
{
    g_autoptr(PGresult) relay = db_query(
        db, err,
        "SELECT active, greatest(done_lsn, confirmed_flush_lsn) >= $2 AND " NO_BACKLOG
        " FROM walpost.relay r JOIN pg_replication_slots ON slot_name = slot WHERE slot = $1",
        name, lsn_text(lsn).text);
    if (!relay)
        return false;
    *is_running = PQntuples(relay) > 0 && db_bool(relay, 0, 0);
    *has_passed = PQntuples(relay) > 0 && db_bool(relay, 0, 1);
    return true;
}

char *state_tables_of_others(const char *name)
{
    return g_strdup_printf(
        "(SELECT outbox FROM walpost.relay WHERE slot <> '%1$s' UNION"
        " SELECT outbox FROM walpost.relay_table WHERE slot <> '%1$s' AND is_served)",
        name);
}

static bool ask(PGresult *owned, bool *answer)
{
    g_autoptr(PGresult) result = owned;
    if (!result)
        return false;
    *answer = db_bool(result, 0, 0);
    return true;
}

bool state_is_installed(struct db *db, bool *is_installed, struct error *err)
{
    return ask(db_query(db, err, "SELECT to_regclass('walpost.relay') IS NOT NULL"), is_installed);
}

bool state_uses_publication(struct db *db, const char *publication, bool *is_used,
                            struct error *err)
{
    return ask(db_query(db, err, "SELECT EXISTS (SELECT FROM walpost.relay WHERE publication = $1)",
                        publication),
               is_used);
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
