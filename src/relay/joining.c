#include "relay/joining.h"

#include "base/text.h"
#include "db/sql.h"
#include "publish/marks.h"
#include "relay/backlog.h"
#include "relay/early_rows.h"
#include "relay/served.h"

enum {
    MOST_LINES = 10 /* about single tables, in one update */
};

/* $2 to $4 are the tables' OIDs, names and columns. A table without columns is left out. A new name
 * empties the version, so that the fingerprint is compared.
 */
static const char record_tables[] =
    "INSERT INTO walpost.relay_table AS t (slot, table_oid, outbox, is_served, columns)"
    " SELECT $1, table_oid, outbox, columns IS NOT NULL, columns"
    " FROM unnest($2::oid[], $3::text[], $4::jsonb[]) given (table_oid, outbox, columns)"
    " ON CONFLICT (slot, table_oid) DO UPDATE SET outbox = excluded.outbox, loss = NULL,"
    " is_served = excluded.is_served, columns = coalesce(excluded.columns, t.columns),"
    " gained_lsn = CASE WHEN t.columns ?& ARRAY(SELECT jsonb_object_keys(excluded.columns))"
    "  IS FALSE THEN pg_current_wal_insert_lsn() ELSE t.gained_lsn END,"
    " version = CASE WHEN t.outbox = excluded.outbox THEN t.version END"
    " WHERE (t.outbox, t.is_served, t.columns, t.loss) IS DISTINCT FROM"
    " (excluded.outbox, excluded.is_served, coalesce(excluded.columns, t.columns), NULL)";

/* A table's system columns are made with it and never change, so their xmin is its creation's. */
static const char added_after_creation[] =
    "SELECT prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid"
    " JOIN pg_attribute a ON attrelid = prrelid AND attnum = -1"
    " WHERE pubname = $1 AND NOT r.xmin = a.xmin";

static bool record(const struct session *session, struct db *db, struct error *err)
{
    const struct outboxes *outboxes = session->outboxes;
    g_autoptr(GString) oids = g_string_new("{}");
    g_autoptr(GString) names = g_string_new("{}");
    g_autoptr(GString) columns = g_string_new("{}");
    for (size_t i = 0; i < outboxes->count; i++) {
        g_autofree char *used = served_columns(outboxes->items[i]);
        sql_array_add(oids, slice_of(number_text(outboxes->items[i]->table->oid).text));
        sql_array_add(names, slice_of(outboxes->items[i]->name));
        sql_array_add(columns, slice_of(used));
    }
    for (guint i = 0; i < outboxes->left_out->len; i++) {
        const struct left_out *table = outboxes->left_out->pdata[i];
        if (!table->oid)
            continue;
        sql_array_add(oids, slice_of(number_text(table->oid).text));
        sql_array_add(names, slice_of(table->name));
        sql_array_add(columns, slice_of(NULL));
    }
    if (!db_exec(db, err, record_tables, session->names.slot, oids->str, names->str, columns->str))
        return false;
    if (!outboxes->is_many)
        return db_exec(db, err,
                       "DELETE FROM walpost.relay_table WHERE slot = $1 AND table_oid <> ALL ($2)",
                       session->names.slot, oids->str);
    return true;
}

/* Gives the tables that have joined their first fingerprint, and others their present one. */
static bool take_fingerprints(struct db *db, const char *slot, struct error *err)
{
    g_autoptr(PGresult) drift =
        db_query(db, err,
                 "UPDATE walpost.relay_table t SET version = c.version, fingerprint = c.fingerprint"
                 " FROM walpost.changed_tables($1) c WHERE slot = $1 AND t.table_oid = c.table_oid"
                 " RETURNING c.drift",
                 slot);
    if (!drift)
        return false;
    for (int row = 0; row < PQntuples(drift); row++) {
        if (db_text(drift, row, 0))
            return FAIL(err, ERROR_GAP, "%s", db_text(drift, row, 0));
    }
    return db_exec(db, err, "CALL walpost.fingerprint_new_tables($1)", slot);
}

bool joining_start_anew(const struct session *session, struct db *db, struct error *err)
{
    const char *slot = session->names.slot;
    if (!db_exec(db, err, "DELETE FROM walpost.relay_table WHERE slot = $1", slot) ||
        !record(session, db, err))
        return false;
    return !session->outboxes->is_many || take_fingerprints(db, slot, err);
}

/* The table that the slot has served alone becomes the first of many, with its fingerprint. */
static bool become_many(const struct state *state, struct db *db, struct error *err)
{
    return db_exec(db, err, "CALL walpost.serve_many($1)", state->name) &&
           backlog_name_table(db, state->name, state->outbox_oid, err);
}

bool joining_release(struct db *db, const char *slot, Oid table, struct error *err)
{
    return marks_forget(db, slot, table, err) &&
           db_exec(db, err, "DELETE FROM walpost.relay_table WHERE slot = $1 AND table_oid = $2",
                   slot, number_text(table).text);
}

bool joining_accept_losses(struct db *db, const char *slot, struct error *err)
{
    return db_exec(db, err, "DELETE FROM walpost.relay_table WHERE slot = $1 AND loss IS NOT NULL",
                   slot);
}

static bool record_loss(struct db *db, const char *slot, const char *oid, const char *name,
                        int64_t rows, struct error *err)
{
    g_autofree char *loss = g_strdup_printf(
        "table %s was dropped or renamed before %s of it could be published, which leaves a gap",
        name, count_text(rows, "older row").text);
    log_error("%s (hint: `walpost doctor` fails until `walpost recover` is run)", loss);
    return db_exec(db, err,
                   "UPDATE walpost.relay_table SET loss = $3, is_served = false, fingerprint = NULL"
                   " WHERE slot = $1 AND table_oid = $2",
                   slot, oid, loss);
}

static int64_t rows_of(const PGresult *counts, const char *oid)
{
    for (int row = 0; row < PQntuples(counts); row++) {
        if (strcmp(db_text(counts, row, 0), oid) == 0)
            return db_number(counts, row, 1);
    }
    return 0;
}

/* A table that is left out before its older rows are published has to join anew. Any other goes on
 * where it was, since its events are parked meanwhile. */
static bool unjoin_unfinished(struct db *db, const char *slot, const PGresult *unpublished,
                              struct error *err)
{
    g_autoptr(GString) oids = g_string_new("{}");
    for (int row = 0; row < PQntuples(unpublished); row++)
        sql_array_add(oids, db_slice(unpublished, row, 0));
    return db_exec(
        db, err,
        "UPDATE walpost.relay_table SET version = NULL, fingerprint = NULL, early_until = NULL"
        " WHERE slot = $1 AND NOT is_served AND (table_oid = ANY ($2) OR early_until IS NOT NULL)",
        slot, oids->str);
}

static bool note_shared_names(struct db *db, const char *slot, const char *present,
                              struct error *err)
{
    return db_exec(
        db, err,
        "UPDATE walpost.relay_table SET shared_until = pg_current_wal_insert_lsn()"
        " WHERE slot = $1 AND NOT is_served AND outbox IN (SELECT outbox FROM walpost.relay_table"
        " WHERE slot = $1 AND fingerprint IS NOT NULL AND table_oid NOT IN (SELECT "
        "unnest($2::oid[])))",
        slot, present);
}

static bool let_leave(const struct session *session, struct db *db, struct error *err)
{
    const char *slot = session->names.slot;
    g_autofree char *served = served_oids(session->outboxes, false);
    g_autofree char *present = served_oids(session->outboxes, true);
    g_autoptr(PGresult) unpublished = backlog_keep_only(db, slot, served, err);
    if (!unpublished || !unjoin_unfinished(db, slot, unpublished, err) ||
        !early_rows_keep_only(db, slot, served, err))
        return false;
    if (!*session->state.publication && !note_shared_names(db, slot, present, err))
        return false;
    g_autoptr(PGresult) gone = db_query(
        db, err,
        "SELECT table_oid, outbox, fingerprint IS NOT NULL"
        " FROM walpost.relay_table WHERE slot = $1"
        " AND loss IS NULL AND table_oid NOT IN (SELECT unnest($2::oid[])) ORDER BY outbox",
        slot, present);
    if (!gone)
        return false;
    for (int row = 0; row < PQntuples(gone); row++) {
        const char *name = db_text(gone, row, 1);
        int64_t lost = rows_of(unpublished, db_text(gone, row, 0));
        if (!db_bool(gone, row, 2))
            log_warning("table %s is gone; it was left out, so any events in it were not published",
                        name);
        else if (lost == 0 && row < MOST_LINES)
            log_info("table %s is gone", name);
        if (lost > 0 ? !record_loss(db, slot, db_text(gone, row, 0), name, lost, err)
                     : !joining_release(db, slot, (Oid)db_number(gone, row, 0), err))
            return false;
    }
    return true;
}

/* Adds the OIDs that a query gives, if it succeeded, to a set. */
static bool add_oids(GHashTable *set, PGresult *owned)
{
    g_autoptr(PGresult) oids = owned;
    for (int row = 0; oids && row < PQntuples(oids); row++)
        g_hash_table_add(set, GUINT_TO_POINTER(db_number(oids, row, 0)));
    return oids != NULL;
}

/* What was known about the tables before an update. Each is a set of OIDs. */
struct before {
    GHashTable *served;
    GHashTable *missed; /* the stream has left some of their rows out */
    bool had_other_patterns;
};

static bool read_before(const struct session *session, struct db *db, struct before *before,
                        struct error *err)
{
    const struct state *state = &session->state;
    const char *recorded = "SELECT table_oid FROM walpost.relay_table WHERE slot = $1"
                           " AND (is_served OR fingerprint IS NOT NULL) = $2";
    g_autoptr(GHashTable) outdated = g_hash_table_new(NULL, NULL);
    if (!add_oids(before->served, db_query(db, err, recorded, state->name, "true")) ||
        !add_oids(before->missed, db_query(db, err, recorded, state->name, "false")) ||
        !marks_take_outdated(db, state->name, session->outboxes, outdated, err))
        return false;
    if (!session->outboxes->is_many)
        g_hash_table_add(before->served, GUINT_TO_POINTER(session->outboxes->items[0]->table->oid));
    GHashTableIter each;
    g_hash_table_iter_init(&each, outdated);
    for (void *oid; g_hash_table_iter_next(&each, &oid, NULL);) {
        g_hash_table_remove(before->served, oid);
        g_hash_table_add(before->missed, oid);
    }
    if (!session->outboxes->is_many)
        return true;
    if (!state_set_patterns(db, state->name, session->config->outbox.table,
                            &before->had_other_patterns, err))
        return false;
    if (!*state->publication)
        return true;
    return add_oids(before->missed, db_query(db, err, added_after_creation, state->publication));
}

static bool let_join(const struct session *session, struct db *db, const struct before *before,
                     struct error *err)
{
    const struct outboxes *outboxes = session->outboxes;
    /* A table that a change of outbox.table brings in is like one that `init` finds. */
    enum backfill rows =
        before->had_other_patterns ? session->config->relay.backfill : BACKFILL_PENDING;
    int64_t joined = 0;
    for (size_t i = 0; i < outboxes->count; i++) {
        const struct outbox *outbox = outboxes->items[i];
        void *oid = GUINT_TO_POINTER(outbox->table->oid);
        if (g_hash_table_contains(before->served, oid))
            continue;
        bool go_first = before->had_other_patterns || g_hash_table_contains(before->missed, oid);
        if (!early_rows_note(db, session->names.slot, outboxes, outbox, rows, go_first, err))
            return false;
        if (db->keep_waiting && !db->keep_waiting(db->context))
            return FAIL(err, ERROR_TRANSIENT, "gave up on adding the new tables");
        if (++joined <= MOST_LINES)
            log_info("now serving table %s", outbox->name);
    }
    if (joined > MOST_LINES)
        log_info("now serving %s", count_text(joined - MOST_LINES, "more table").text);
    return true;
}

bool joining_update(struct session *session, struct db *db, struct error *err)
{
    const char *slot = session->names.slot;
    bool is_many = session->outboxes->is_many;
    g_autoptr(GHashTable) served = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) missed = g_hash_table_new(NULL, NULL);
    struct before before = {served, missed};
    if (is_many && !session->state.has_many && !become_many(&session->state, db, err))
        return false;
    if (!read_before(session, db, &before, err) || !record(session, db, err))
        return false;
    if (is_many && (!let_leave(session, db, err) || !take_fingerprints(db, slot, err)))
        return false;
    if (!let_join(session, db, &before, err))
        return false;
    return !is_many || state_read(db, slot, &session->state, err);
}
