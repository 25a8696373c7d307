#include "setup/tables.h"

#include "base/text.h"
#include "db/migration.h"
#include "inbox/store/inbox.h"
#include "outbox/encoder.h"
#include "relay/preflight.h"

#include <stdio.h>

static bool migrate(struct db *db, const char *part, const char *table, const char *news,
                    struct error *err)
{
    bool changed = false;
    db->timeout_ms = 0; /* building an index takes as long as the table is large */
    bool ok = migration_apply(db, part, table, &changed, err);
    db->timeout_ms = 30000;
    if (ok && changed && news)
        printf(news, table);
    return ok;
}

static bool load_outbox(struct session *session, struct error *err)
{
    g_clear_pointer(&session->outbox, outbox_free);
    session->outbox = outbox_load(session->db, session->config, err);
    GUARD(encoder_free)
    struct encoder *encoder = session->outbox ? encoder_new(session->outbox, err) : NULL;
    return encoder != NULL;
}

/* A name close to that of a table which no relay serves is more likely a slip than a wish. */
static bool check_spelling(struct session *session, const char *table, struct error *err)
{
    g_autoptr(PGresult) tables = db_query(
        session->db, err,
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE tablename <> 'inbox'"
        " AND schemaname !~ '^(pg_|information_schema$|walpost$)' EXCEPT SELECT outbox"
        " FROM walpost.relay WHERE slot <> $1",
        session->names.slot);
    if (!tables)
        return false;
    struct suggestion near = {.word = table};
    for (int row = 0; row < PQntuples(tables); row++) {
        if (strcmp(db_text(tables, row, 0), table) != 0)
            suggestion_offer(&near, db_text(tables, row, 0));
    }
    if (!near.best)
        return true;
    error_set(err, ERROR_CONFIG, "table %s does not exist", table);
    return FAIL_HINT(err,
                     "did you mean outbox.table = %s? If not, make the table with the SQL from "
                     "`walpost init --print schema`",
                     near.best);
}

/* Makes the missing table in a transaction that is rolled back, to see if it is what was meant. */
static bool rehearse(struct session *session, const char *table, struct error *err)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    migration_append(sql, "outbox", table);
    bool ok = check_spelling(session, table, err) && db_begin(session->db, err);
    if (ok && !db_exec(session->db, err, sql->str)) {
        if (strcmp(err->sqlstate, "3F000") == 0) {
            err->kind = ERROR_CONFIG;
            error_hint(err, "correct outbox.table, or create the schema");
        }
        ok = FAIL_PREFIX(err, "could not make table %s", table);
    } else if (ok && !load_outbox(session, err)) {
        ok = FAIL_PREFIX(
            err, "table %s does not exist, and the one that init would make does not fit", table);
    }
    db_rollback(session->db);
    return ok;
}

bool tables_make_outbox(struct session *session, struct error *err)
{
    struct db *db = session->db;
    g_autofree char *table = table_qualify(db, session->config->outbox.table, err);
    if (!table)
        return false;
    bool exists = load_outbox(session, err);
    if (exists ? !preflight_table(db, session->outbox->table, "pgoutput", err)
               : strcmp(err->sqlstate, "42P01") != 0)
        return false;
    return migrate(db, "core", "", NULL, err) &&
           migrate(db, "relay", "", "set up the relay's state in schema walpost\n", err) &&
           (exists || rehearse(session, table, err)) &&
           migrate(db, "outbox", table, exists ? "using table %s as it is\n" : "made table %s\n",
                   err) &&
           load_outbox(session, err);
}

bool tables_make_inbox(struct db *db, const struct config *config, struct error *err)
{
    g_autofree char *table = table_qualify(db, config->inbox.table, err);
    if (!table || !migrate(db, "core", "", NULL, err) ||
        !migrate(db, "inbox", table, "set up the inbox in table %s\n", err))
        return false;
    return inbox_set_up(db, config, err);
}
