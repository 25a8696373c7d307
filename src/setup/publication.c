#include "setup/publication.h"

#include "db/sql.h"
#include "relay/preflight.h"

char *publication_script(const char *name, const char *table)
{
    g_autofree char *publication =
        name
            ? sql_literal(name)
            : g_strdup(
                  "'walpost_' || regexp_replace(lower(current_database()), '[^a-z0-9]', '_', 'g')");
    g_autofree char *literal = sql_literal(table);
    return g_strdup_printf("CALL walpost.publish(%s, %s);\n", publication, literal);
}

bool publication_ensure(struct db *db, const char *name, const struct table *table, bool *changed,
                        struct error *err)
{
    *changed = false;
    if (preflight_publication(db, table, name, err))
        return true;
    if (err->kind != ERROR_OPERATOR)
        return false;
    g_autofree char *script = publication_script(name, table->sql_name);
    if (!db_exec(db, err, script)) {
        if (strcmp(err->sqlstate, "42501") == 0)
            error_hint(err,
                       "that takes the table's owner, with CREATE on the database; `walpost init "
                       "--print schema` writes the SQL for them");
        return FAIL_PREFIX(err, "could not set up publication \"%s\"", name);
    }
    *changed = true;
    return preflight_publication(db, table, name, err);
}

bool publication_drop(struct db *db, const char *name, bool *dropped, struct error *err)
{
    g_autoptr(PGresult) unused = db_query(
        db, err,
        "SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication WHERE pubname = $1"
        " AND obj_description(oid, 'pg_publication') = 'made by walpost'"
        " AND NOT EXISTS (SELECT FROM walpost.relay WHERE publication = $1)",
        name);
    *dropped = unused && PQntuples(unused) > 0;
    if (!*dropped || db_exec(db, err, db_text(unused, 0, 0)))
        return unused != NULL;
    error_hint(err, "have its owner run `%s`", db_text(unused, 0, 0));
    return FAIL_PREFIX(err, "could not drop publication \"%s\"", name);
}
