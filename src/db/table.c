#include "db/table.h"

#include "base/text.h"

char *table_qualify(struct db *db, const char *name, struct error *err)
{
    g_autoptr(PGresult) result = db_query(
        db, err,
        "SELECT format('%I.%I', coalesce(p[cardinality(p) - 1], 'public'), p[cardinality(p)])"
        " FROM parse_ident($1) p WHERE cardinality(p) <= 2",
        name);
    if (result && PQntuples(result) == 1)
        return g_strdup(db_text(result, 0, 0));
    if (result || err->kind != ERROR_TRANSIENT) {
        error_set(err, ERROR_CONFIG, "\"%s\" is not a table's name", name);
        error_hint(err, "write schema.table, with double quotes as in SQL");
    }
    return NULL;
}

static void explain_missing(struct db *db, const char *name, struct error *err)
{
    g_autoptr(PGresult) tables =
        db_query(db, err,
                 "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables"
                 " WHERE schemaname !~ '^(pg_|information_schema$)'");
    if (!tables)
        return;
    struct suggestion near = {.word = name};
    for (int row = 0; row < PQntuples(tables); row++)
        suggestion_offer(&near, db_text(tables, row, 0));
    error_set(err, ERROR_CONFIG, "table %s does not exist in database \"%s\"", name, db->database);
    g_strlcpy(err->sqlstate, "42P01", sizeof err->sqlstate);
    if (near.best)
        error_hint(err, "did you mean %s?", near.best);
    else
        error_hint(err, "correct the name, or run `walpost init` to create it");
}

struct table *table_load(struct db *db, const char *name, struct error *err)
{
    g_autofree char *qualified = table_qualify(db, name, err);
    g_autoptr(PGresult) rows =
        qualified
            ? db_query(db, err,
                       "SELECT c.oid, n.nspname, c.relname, $1::text, c.relkind = 'p',"
                       " a.attname, quote_ident(a.attname), format_type(t.oid, -1),"
                       " coalesce(nullif(t.typbasetype, 0), t.oid),"
                       " greatest(a.atttypmod, t.typtypmod), a.attnotnull, a.attgenerated <> '',"
                       " t.typtype = 'd', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef"
                       " WHERE adrelid = c.oid AND adnum = a.attnum),"
                       " (SELECT string_agg(enumlabel, ',' ORDER BY enumsortorder) FROM pg_enum"
                       " WHERE enumtypid = t.oid)"
                       " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                       " JOIN pg_attribute a ON a.attrelid = c.oid"
                       " JOIN pg_type t ON t.oid = a.atttypid"
                       " WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p')"
                       " AND a.attnum > 0 ORDER BY a.attnum",
                       qualified)
            : NULL;
    if (!rows)
        return NULL;
    if (PQntuples(rows) == 0) {
        explain_missing(db, qualified, err);
        return NULL;
    }
    struct table *table = g_new(struct table, 1);
    *table = (struct table){
        .oid = (Oid)db_number(rows, 0, 0),
        .schema = db_text(rows, 0, 1),
        .name = db_text(rows, 0, 2),
        .sql_name = db_text(rows, 0, 3),
        .partitioned = db_bool(rows, 0, 4),
        .column_count = PQntuples(rows),
        .columns = g_new(struct column, PQntuples(rows)),
    };
    for (int i = 0; i < table->column_count; i++) {
        table->columns[i] = (struct column){
            .name = db_text(rows, i, 5),
            .sql_name = db_text(rows, i, 6),
            .sql_type = db_text(rows, i, 7),
            .type = (Oid)db_number(rows, i, 8),
            .type_modifier = (int)db_number(rows, i, 9),
            .not_null = db_bool(rows, i, 10),
            .generated = db_bool(rows, i, 11),
            .is_domain = db_bool(rows, i, 12),
            .default_sql = db_text(rows, i, 13),
            .enum_labels = db_text(rows, i, 14),
        };
    }
    table->catalogue = g_steal_pointer(&rows);
    return table;
}

void table_free(struct table *table)
{
    PQclear(table->catalogue);
    g_free(table->columns);
    g_free(table);
}

int table_find_column(const struct table *table, const char *name)
{
    int similar = -1;
    int similar_count = 0;
    g_autofree char *bare = name[0] == '"' && name[1] && g_str_has_suffix(name, "\"")
                                ? g_strndup(name + 1, strlen(name) - 2)
                                : g_strdup(name);
    for (int i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (strcmp(column->name, bare) == 0 || strcmp(column->sql_name, name) == 0)
            return i;
        if (g_ascii_strcasecmp(column->name, bare) == 0) {
            similar = i;
            similar_count++;
        }
    }
    return similar_count == 1 ? similar : -1;
}

int table_require_column(const struct table *table, const char *name, const char *option,
                         struct error *err)
{
    int index = table_find_column(table, name);
    if (index >= 0 && !table->columns[index].generated)
        return index;
    if (index >= 0) {
        error_set(err, ERROR_CONFIG, "%s: column \"%s\" is generated, so the WAL does not carry it",
                  option, name);
        error_hint(err, "use a column that is written by the INSERT, a default or a trigger");
        return -1;
    }
    struct suggestion near = {.word = name};
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; i < table->column_count; i++) {
        suggestion_offer(&near, table->columns[i].name);
        g_string_append_printf(names, "%s%s", i ? ", " : "", table->columns[i].name);
    }
    error_set(err, ERROR_CONFIG, "%s: table %s has no column \"%s\"", option, table->sql_name,
              name);
    if (near.best)
        error_hint(err, "did you mean \"%s\"?", near.best);
    else
        error_hint(err, "set %s to fit its columns: %s", option, names->str);
    return -1;
}
