#include "setup/tables.h"

#include "base/text.h"
#include "db/migration.h"
#include "db/sql.h"
#include "inbox/store/inbox.h"
#include "relay/admission.h"
#include "setup/new_outbox.h"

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

/* Also checks the options that only the encoder reads. */
static struct outboxes *load_outboxes(struct session *session, struct error *err)
{
    GUARD(outboxes_free)
    struct outboxes *outboxes = outboxes_load(session->db, session->config, err);
    if (!outboxes || !admission_check_encoders(outboxes, err))
        return NULL;
    return g_steal_pointer(&outboxes);
}

/* A name close to that of a table which no relay serves is more likely a slip than a wish. */
static bool check_spelling(struct session *session, const char *table, struct error *err)
{
    g_autofree char *served = state_tables_of_others(session->names.slot);
    g_autofree char *sql = g_strconcat(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE tablename <> 'inbox'"
        " AND schemaname !~ '^(pg_|information_schema$|walpost$)' EXCEPT ",
        served, NULL);
    g_autoptr(PGresult) tables = db_query(session->db, err, sql);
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

/* The table is kept only if it fits the configuration. */
static bool make_table(struct session *session, const char *table, struct error *err)
{
    struct db *db = session->db;
    g_autoptr(GString) sql = g_string_new(NULL);
    new_outbox_append(sql, session->config, table);
    migration_append(sql, "outbox", table);
    if (!db_begin(db, err) ||
        !db_exec(db, err, "SELECT pg_advisory_xact_lock(hashtext('walpost.migration'))"))
        return false;
    if (!db_exec(db, err, sql->str)) {
        db_rollback(db);
        if (strcmp(err->sqlstate, "3F000") == 0) {
            err->kind = ERROR_CONFIG;
            error_hint(err, "correct outbox.table, or create the schema");
        }
        return FAIL_PREFIX(err, "could not make table %s", table);
    }
    GUARD(outboxes_free) struct outboxes *outboxes = load_outboxes(session, err);
    if (!outboxes) {
        db_rollback(db);
        return FAIL_PREFIX(
            err, "table %s does not exist, and the one that init would make does not fit", table);
    }
    if (!db_commit(db, err))
        return false;
    printf("made table %s\n", table);
    return true;
}

static void point_to_suggest(const struct config *config, struct error *err)
{
    g_autofree char *hint = g_strdup(err->hint);
    error_hint(err, "%s%s`walpost suggest %s` prints an [outbox] section for it", hint,
               *hint ? (g_str_has_suffix(hint, "?") ? " Or " : "; or ") : "", config->outbox.table);
}

/* `outboxes` stays NULL where the only table is missing. */
static bool load_existing(struct session *session, struct outboxes **outboxes, struct error *err)
{
    *outboxes = load_outboxes(session, err);
    if (*outboxes || strcmp(err->sqlstate, "42P01") == 0)
        return true;
    if (err->kind == ERROR_CONFIG && session->config->outbox.layout == LAYOUT_TABLE)
        point_to_suggest(session->config, err);
    return false;
}

/* The tables that outbox.table names outright. Those of a glob need nothing of their own. */
static bool set_up_named(struct session *session, char **names, const struct outboxes *existing,
                         struct error *err)
{
    size_t count = g_strv_length(names);
    g_autofree bool *is_outdated = g_new0(bool, count);
    if (!migration_find_outdated(session->db, "outbox", (const char *const *)names, count,
                                 is_outdated, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (existing && outboxes_by_name(existing, names[i])) {
            if (is_outdated[i] &&
                !migrate(session->db, "outbox", names[i], "using table %s as it is\n", err))
                return false;
            continue;
        }
        /* In a list, names are alike by design. */
        if (!existing && !check_spelling(session, names[i], err))
            return false;
        if (!make_table(session, names[i], err))
            return false;
    }
    return true;
}

static bool say_where_save_writes(struct db *db, const struct outboxes *outboxes, struct error *err)
{
    g_autoptr(PGresult) result = db_query(db, err, "SELECT name FROM walpost.default_outbox");
    if (!result)
        return false;
    const char *target = db_text(result, 0, 0);
    if (outboxes->count == 0 ||
        (!outboxes->is_many && !g_strcmp0(target, outboxes->items[0]->name)))
        return true;
    g_autofree char *literal = sql_literal(outboxes->items[outboxes->count - 1]->name);
    if (target)
        printf(
            "walpost.save writes to %s, unless the call names another table, as in outbox => %s\n",
            target, literal);
    else
        printf("a call of walpost.save must name its table, as in outbox => %s\n", literal);
    return true;
}

bool tables_make_outbox(struct session *session, struct error *err)
{
    struct db *db = session->db;
    g_auto(GStrv) names = outboxes_named(db, session->config, err);
    GUARD(outboxes_free) struct outboxes *existing = NULL;
    if (!names || !load_existing(session, &existing, err))
        return false;
    if (!migrate(db, "core", "", NULL, err) ||
        !migrate(db, "relay", "", "set up the relay's state in schema walpost\n", err) ||
        !set_up_named(session, names, existing, err))
        return false;
    if (!session_load_outboxes(session, err))
        return false;
    return say_where_save_writes(db, session->outboxes, err);
}

bool tables_make_inbox(struct db *db, const struct config *config, struct error *err)
{
    g_autofree char *table = inbox_resolve_name(db, config, err);
    if (!table || !migrate(db, "core", "", NULL, err) ||
        !migrate(db, "inbox", table, "set up the inbox in table %s\n", err))
        return false;
    return inbox_set_up(db, config, err);
}
