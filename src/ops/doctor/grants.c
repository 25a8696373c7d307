/* The role's rights to the tables that walpost writes. */
#include "base/text.h"
#include "db/sql.h"
#include "ops/doctor/doctor.h"

static bool has_grants(struct db *db, const char *const *tables, struct error *err)
{
    g_autoptr(GString) names = g_string_new("{}");
    for (const char *const *table = tables; *table; table++)
        sql_array_add(names, slice_of(*table));
    g_autoptr(PGresult) lacking =
        db_query(db, err,
                 "SELECT quote_ident(current_user), string_agg(DISTINCT verb, ', '),"
                 " string_agg(DISTINCT name, ', ') FROM unnest($1::text[]) AS name,"
                 " unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS verb"
                 " WHERE NOT has_table_privilege(name, verb)",
                 names->str);
    if (!lacking)
        return false;
    if (!db_text(lacking, 0, 1))
        return true;
    const char *role = db_text(lacking, 0, 0);
    const char *verbs = db_text(lacking, 0, 1);
    error_set(err, ERROR_OPERATOR, "role %s lacks %s on %s", role, verbs, db_text(lacking, 0, 2));
    return FAIL_HINT(err, "run `GRANT %s ON %s TO %s`", verbs, db_text(lacking, 0, 2), role);
}

bool doctor_check_grants(struct doctor *doctor, const char *const *tables)
{
    struct error err;
    g_autofree char *fine = g_strdup_printf("the role may write %s and its companions", tables[0]);
    return findings_judge(doctor->findings, "grants", has_grants(doctor->db, tables, &err), &err,
                          fine);
}

bool doctor_check_function_grants(struct doctor *doctor, const char *pattern)
{
    struct error err;
    g_autoptr(PGresult) lacking =
        db_query(doctor->db, &err,
                 "SELECT quote_ident(current_user), count(*) FROM pg_proc"
                 " WHERE pronamespace = 'walpost'::regnamespace AND proname ~ $1"
                 " AND NOT has_function_privilege(oid, 'EXECUTE')",
                 pattern);
    if (lacking && db_number(lacking, 0, 1) == 0)
        return true;
    if (lacking) {
        error_set(&err, ERROR_OPERATOR, "role %s lacks EXECUTE on %s in schema walpost",
                  db_text(lacking, 0, 0), count_text(db_number(lacking, 0, 1), "function").text);
        error_hint(&err,
                   "apply what `walpost init --print grants` writes, or run `GRANT EXECUTE ON ALL "
                   "FUNCTIONS IN SCHEMA walpost TO %s`",
                   db_text(lacking, 0, 0));
    }
    findings_add(doctor->findings, FINDING_FAILURE, "grants", &err);
    return false;
}
