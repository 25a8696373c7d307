#include "setup/publication.h"

#include "base/log.h"
#include "db/sql.h"
#include "relay/admission.h"
#include "relay/state.h"

enum {
    LOCK_TRIES = 10,
    TABLES_AT_ONCE = 500,
};

char *publication_script(const char *name, const char *table)
{
    g_autofree char *publication =
        name
            ? sql_literal(name)
            : g_strdup(
                  "'walpost_' || regexp_replace(lower(current_database()), '[^a-z0-9]', '_', 'g')");
    if (!table)
        return g_strdup_printf("CALL walpost.publish_nothing(%s);\n", publication);
    g_autofree char *literal = sql_literal(table);
    return g_strdup_printf("CALL walpost.publish(%s, %s);\n", publication, literal);
}

/* Event triggers are the application's code, and rely on its search path. */
static bool run_ddl(struct db *db, const char *sql, struct error *err)
{
    bool ok = db_begin(db, err) && db_use_application_path(db, err) && db_exec(db, err, sql) &&
              db_commit(db, err);
    if (!ok)
        db_rollback(db);
    return ok;
}

static bool explain_refusal(const char *name, struct error *err)
{
    if (strcmp(err->sqlstate, "42501") == 0)
        error_hint(err, "that takes the table's owner, with CREATE on the database; `walpost init "
                        "--print schema` writes the SQL for them");
    return FAIL_PREFIX(err, "could not set up publication \"%s\"", name);
}

static bool make_empty(struct db *db, const char *name, struct error *err)
{
    g_autofree char *sql = publication_script(name, NULL);
    if (!run_ddl(db, sql, err))
        return explain_refusal(name, err);
    return true;
}

/* Rows that an open transaction has inserted already would be neither on the stream nor visible to
 * the relay when the table joins. The lock waits for such transactions. Writers queue behind it, so
 * each try is short. */
static bool add_table(struct db *db, const char *name, const struct outbox *outbox, bool has_slot,
                      struct error *err)
{
    g_autofree char *add = publication_script(name, outbox->name);
    g_autofree char *sql =
        has_slot ? g_strdup_printf("SET LOCAL lock_timeout = '500ms'; LOCK %s IN SHARE MODE; %s",
                                   outbox->name, add)
                 : g_strdup(add);
    for (int tries = 1; !run_ddl(db, sql, err); tries++) {
        if (!has_slot || strcmp(err->sqlstate, "55P03") != 0)
            return explain_refusal(name, err);
        if (tries == LOCK_TRIES) {
            error_set(err, ERROR_FAILED,
                      "could not add %s to publication \"%s\": a transaction that has written to "
                      "it is still open",
                      outbox->name, name);
            return FAIL_HINT(err, "run `walpost init` again once it has ended");
        }
        g_usleep(G_USEC_PER_SEC / 2);
    }
    return true;
}

/* Returns how many of the tables, from `first` on, it has added in one transaction. With no slot
 * that needs no lock, and is far quicker than a transaction for each. */
static guint add_at_once(struct db *db, const char *name, const GPtrArray *lacking, guint first)
{
    guint count = MIN(lacking->len - first, TABLES_AT_ONCE);
    g_autoptr(GString) sql = g_string_new(NULL);
    for (guint i = first; i < first + count; i++) {
        g_autofree char *add =
            publication_script(name, ((const struct outbox *)lacking->pdata[i])->name);
        g_string_append(sql, add);
    }
    struct error ignored; /* adding them one by one finds the table at fault */
    return run_ddl(db, sql->str, &ignored) ? count : 0;
}

static GPtrArray *find_lacking(struct db *db, const char *name, const struct outboxes *outboxes,
                               struct error *err)
{
    g_autoptr(GArray) findings = admission_find_unpublished(db, outboxes, name, err);
    if (!findings)
        return NULL;
    GPtrArray *lacking = g_ptr_array_new();
    for (guint i = 0; i < findings->len; i++) {
        const struct outbox_finding *finding = &g_array_index(findings, struct outbox_finding, i);
        if (strcmp(finding->what.sqlstate, "42704") == 0)
            g_ptr_array_add(lacking, (void *)finding->outbox);
    }
    return lacking;
}

bool publication_ensure(struct db *db, const char *name, const struct outboxes *outboxes,
                        bool has_slot, int *added, struct error *err)
{
    *added = 0;
    if (!admission_check_publication(db, name, err)) {
        if (strcmp(err->sqlstate, "42704") != 0)
            return false;
        if (outboxes->is_many && !make_empty(db, name, err))
            return false;
    }
    g_autoptr(GPtrArray) lacking = find_lacking(db, name, outboxes, err);
    if (!lacking)
        return false;
    guint done = 0;
    for (guint count = 1; !has_slot && count > 0 && done + 1 < lacking->len; done += count)
        count = add_at_once(db, name, lacking, done);
    *added = (int)done;
    /* One table that cannot be added keeps no other out. */
    bool ok = true;
    for (guint i = done; i < lacking->len; i++) {
        struct error failure;
        if (add_table(db, name, lacking->pdata[i], has_slot && outboxes->is_many, &failure)) {
            ++*added;
        } else if (ok) {
            *err = failure;
            ok = false;
        } else {
            log_failure(LOG_ERROR, &failure);
        }
    }
    return ok;
}

bool publication_drop(struct db *db, const char *name, bool *dropped, struct error *err)
{
    bool is_used = false;
    *dropped = false;
    if (!state_uses_publication(db, name, &is_used, err))
        return false;
    g_autoptr(PGresult) own = db_query(
        db, err,
        "SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication WHERE pubname = $1"
        " AND obj_description(oid, 'pg_publication') = 'made by walpost'",
        name);
    if (!own)
        return false;
    *dropped = !is_used && PQntuples(own) > 0;
    if (!*dropped || run_ddl(db, db_text(own, 0, 0), err))
        return true;
    error_hint(err, "have its owner run `%s`", db_text(own, 0, 0));
    return FAIL_PREFIX(err, "could not drop publication \"%s\"", name);
}
