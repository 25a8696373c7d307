#include "db/migration.h"

#include "base/text.h"
#include "db/sql.h"

/* For each of the tables $2, the first of the versions $1 that it lacks. An application may have
 * dropped a table, or made an inbox anew without walpost's columns, and then it lacks them all. */
static const char first_missing_sql[] =
    "SELECT (SELECT min(v) FROM unnest($1::int[]) v WHERE lost OR NOT EXISTS ("
    "   SELECT FROM walpost.migration m WHERE m.version = v AND m.target = t.name))"
    " FROM unnest($2::text[]) WITH ORDINALITY t(name, place), to_regclass(nullif(name, '')) "
    "relation,"
    " LATERAL (SELECT name <> '' AND (relation IS NULL OR $3 = 'inbox' AND NOT EXISTS ("
    "   SELECT FROM pg_attribute WHERE attrelid = relation AND attname = 'run_alone'))) l(lost)"
    " ORDER BY place";

int migration_latest_version(void)
{
    const struct migration *file = migration_files;
    while (file[1].sql)
        file++;
    return file->version;
}

static void append_file(GString *out, const struct migration *file, const char *table)
{
    g_autofree char *name = g_strconcat("public.", file->part, NULL);
    g_autofree char *literal = sql_literal(table);
    g_autoptr(GString) sql = g_string_new(file->sql);
    /* A released file cannot change, and V2's test for walpost.save misses an overloaded name. */
    if (file->version == 2)
        g_string_replace(sql, "to_regproc('walpost.save') IS NULL",
                         "to_regproc('walpost.save') IS NULL"
                         " AND to_regprocedure('walpost.save(text,text,text,text,text)') IS NULL",
                         1);
    const char *rest = sql->str;
    for (const char *found; *table && (found = strstr(rest, name));) {
        const char *after = found + strlen(name);
        bool quoted = found > rest && found[-1] == '\'' && *after == '\'';
        g_string_append_len(out, rest, found - rest - quoted);
        g_string_append(out, quoted ? literal : table);
        rest = after + quoted;
    }
    g_string_append_printf(out, "%s\n", rest);
}

static void append_from(GString *out, const char *part, const char *table, int first_version)
{
    for (const struct migration *file = migration_files; file->sql; file++) {
        if (file->version >= first_version && strcmp(file->part, part) == 0)
            append_file(out, file, table);
    }
}

void migration_append(GString *out, const char *part, const char *table)
{
    append_from(out, part, table, 0);
}

static bool has_migration_table(struct db *db, bool *exists, struct error *err)
{
    g_autoptr(PGresult) found = db_query(db, err, "SELECT to_regclass('walpost.migration')");
    *exists = found && db_text(found, 0, 0);
    return found != NULL;
}

/* Gives for each table the first version that it lacks, or 0. */
static bool find_missing(struct db *db, const char *part, const char *const *tables, size_t count,
                         int *first_missing, struct error *err)
{
    bool exists = false;
    if (!has_migration_table(db, &exists, err))
        return false;
    for (size_t i = 0; i < count; i++)
        first_missing[i] = 1;
    if (!exists)
        return true;

    g_autoptr(GString) versions = g_string_new("{}");
    for (const struct migration *file = migration_files; file->sql; file++) {
        if (strcmp(file->part, part) == 0)
            sql_array_add(versions, slice_of(number_text(file->version).text));
    }
    g_autoptr(GString) names = g_string_new("{}");
    for (size_t i = 0; i < count; i++)
        sql_array_add(names, slice_of(tables[i]));
    g_autoptr(PGresult) rows =
        db_query(db, err, first_missing_sql, versions->str, names->str, part);
    if (!rows)
        return false;
    for (size_t i = 0; i < count; i++)
        first_missing[i] = (int)db_number(rows, (int)i, 0);
    return true;
}

static bool apply_missing(struct db *db, const char *part, const char *table, bool *changed,
                          struct error *err)
{
    int first_missing = 0;
    if (!db_exec(db, err, "SELECT pg_advisory_xact_lock(hashtext('walpost.migration'))") ||
        !find_missing(db, part, &table, 1, &first_missing, err))
        return false;
    if (!first_missing)
        return true;
    /* The files run under the application's path, as they do in Flyway, because they fire the
     * user's triggers and event triggers. The later ones run again even if they are recorded, since
     * an earlier one may put back a function that they had replaced. */
    g_autoptr(GString) sql = g_string_new("SET LOCAL search_path TO DEFAULT;\n");
    append_from(sql, part, table, first_missing);
    *changed = true;
    return db_exec(db, err, sql->str);
}

bool migration_apply(struct db *db, const char *part, const char *table, bool *changed,
                     struct error *err)
{
    *changed = false;
    if (db_begin(db, err) && apply_missing(db, part, table, changed, err) && db_commit(db, err))
        return true;
    db_rollback(db);
    if (strcmp(err->sqlstate, "42501") == 0)
        error_hint(err,
                   "run init as a role that may, or have a DBA apply what `walpost init --print "
                   "schema` and `--print grants` write");
    return FAIL_PREFIX(err, "could not set up %s", *table ? table : "the schema walpost");
}

bool migration_find_outdated(struct db *db, const char *part, const char *const *tables,
                             size_t count, bool *is_outdated, struct error *err)
{
    g_autofree int *first_missing = g_new(int, count);
    if (!find_missing(db, part, tables, count, first_missing, err))
        return false;
    for (size_t i = 0; i < count; i++)
        is_outdated[i] = first_missing[i] != 0;
    return true;
}

static bool check_part(struct db *db, const char *part, const char *table, struct error *err)
{
    int first_missing = 0;
    if (!find_missing(db, part, &table, 1, &first_missing, err))
        return false;
    if (!first_missing)
        return true;
    error_set(err, ERROR_OPERATOR, "%s is not set up for this version in database \"%s\"",
              *table ? table : "the schema walpost", db->database);
    return FAIL_HINT(err, "run `walpost init`");
}

bool migration_check(struct db *db, const char *part, const char *table, struct error *err)
{
    return check_part(db, part, table, err) && check_part(db, "core", "", err);
}

bool migration_check_not_newer(struct db *db, struct error *err)
{
    bool exists = false;
    if (!has_migration_table(db, &exists, err))
        return false;
    if (!exists)
        return true;
    g_autoptr(PGresult) newest = db_query(db, err, "SELECT max(version) FROM walpost.migration");
    if (!newest)
        return false;
    if (db_number(newest, 0, 0) <= migration_latest_version())
        return true;
    error_set(
        err, ERROR_FAILED,
        "the schema walpost has migration %s and is newer than this walpost, whose last is %d",
        db_text(newest, 0, 0), migration_latest_version());
    return FAIL_HINT(err,
                     "upgrade this walpost; it works until a feature that it lacks is turned on");
}
