#include "db/migration.h"

#include "base/text.h"
#include "db/sql.h"

static void append_file(GString *out, const struct migration *file, const char *table)
{
    g_autofree char *name = g_strconcat("public.", file->part, NULL);
    g_autofree char *literal = sql_literal(table);
    const char *rest = file->sql;
    for (const char *found; *table && (found = strstr(rest, name));) {
        const char *after = found + strlen(name);
        bool quoted = found > rest && found[-1] == '\'' && *after == '\'';
        g_string_append_len(out, rest, found - rest - quoted);
        g_string_append(out, quoted ? literal : table);
        rest = after + quoted;
    }
    g_string_append_printf(out, "%s\n", rest);
}

void migration_append(GString *out, const char *part, const char *table)
{
    for (const struct migration *file = migration_files; file->sql; file++) {
        if (strcmp(file->part, part) == 0)
            append_file(out, file, table);
    }
}

static bool append_missing(GString *out, struct db *db, const char *part, const char *table,
                           struct error *err)
{
    /* An application may have dropped a table, or made an inbox anew without walpost's columns. */
    g_autoptr(PGresult) found =
        db_query(db, err,
                 "SELECT to_regclass('walpost.migration') IS NOT NULL"
                 " AND ($1 = '' OR to_regclass(nullif($1, '')) IS NOT NULL)"
                 " AND ($2 <> 'inbox' OR EXISTS (SELECT FROM pg_attribute"
                 " WHERE attrelid = to_regclass(nullif($1, '')) AND attname = 'run_alone'))",
                 table, part);
    if (!found)
        return false;
    for (const struct migration *file = migration_files; file->sql; file++) {
        if (strcmp(file->part, part) != 0)
            continue;
        if (db_bool(found, 0, 0)) {
            g_autoptr(PGresult) applied = db_query(
                db, err, "SELECT FROM walpost.migration WHERE version = $1 AND target = $2",
                number_text(file->version).text, table);
            if (!applied)
                return false;
            if (PQntuples(applied) > 0)
                continue;
        }
        append_file(out, file, table);
    }
    return true;
}

bool migration_apply(struct db *db, const char *part, const char *table, bool *changed,
                     struct error *err)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    bool ok = db_begin(db, err) &&
              db_exec(db, err, "SELECT pg_advisory_xact_lock(hashtext('walpost.migration'))") &&
              append_missing(sql, db, part, table, err) &&
              (sql->len == 0 || db_exec(db, err, sql->str)) && db_commit(db, err);
    *changed = sql->len > 0;
    if (ok)
        return true;
    db_rollback(db);
    if (strcmp(err->sqlstate, "42501") == 0)
        error_hint(err,
                   "run init as a role that may, or have a DBA apply what `walpost init --print "
                   "schema` and `--print grants` write");
    return FAIL_PREFIX(err, "could not set up %s", *table ? table : "the schema walpost");
}

bool migration_check(struct db *db, const char *part, const char *table, struct error *err)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    if (!append_missing(sql, db, part, table, err))
        return false;
    if (sql->len == 0)
        return true;
    error_set(err, ERROR_OPERATOR, "%s is not set up for this version in database \"%s\"",
              *table ? table : "the schema walpost", db->database);
    return FAIL_HINT(err, "run `walpost init`");
}
