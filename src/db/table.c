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

/* A row for each column. Types and operators from outside pg_catalog get their schema, so that the
 * SQL which is built from them means the same under any search_path. */
static const char describe_tables[] =
    "WITH c AS MATERIALIZED (SELECT c.oid, n.nspname, c.relname, c.relkind = 'p' AS partitioned,"
    "  format('%I.%I', n.nspname, c.relname) AS sql_name,"
    "  (SELECT string_agg(array_to_string((indkey::int2[])[0:indnkeyatts - 1], ' '), ',')"
    "   FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL)"
    "   AS unique_keys,"
    "  ARRAY(SELECT indkey[0] FROM pg_index WHERE indrelid = c.oid AND indisvalid"
    "   AND indpred IS NULL) AS leaders,"
    "  CASE WHEN c.relkind = 'p' THEN ARRAY(SELECT k.attname FROM pg_partition_tree(c.oid) tree"
    "   JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = tree.relid"
    "    AND d.refobjid = tree.relid AND d.deptype = 'i'"
    "   JOIN pg_attribute k ON k.attrelid = d.objid AND k.attnum = d.objsubid) END AS partition_key"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.oid = ANY ($1::oid[]) AND c.relkind IN ('r', 'p'))"
    " SELECT c.oid, c.nspname, c.relname, c.sql_name, c.partitioned, c.unique_keys,"
    " a.attname, quote_ident(a.attname),"
    " CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN format_type(t.oid, -1)"
    "  ELSE format('%s.%I', t.typnamespace::regnamespace, t.typname) END,"
    " b.oid, greatest(a.atttypmod, t.typtypmod), a.attnotnull, a.attgenerated <> '',"
    " t.typtype = 'd',"
    " CASE WHEN a.atthasdef THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef"
    "  WHERE adrelid = c.oid AND adnum = a.attnum) END,"
    " CASE WHEN t.typtype = 'e' THEN (SELECT string_agg(enumlabel, ',' ORDER BY enumsortorder)"
    "  FROM pg_enum WHERE enumtypid = t.oid) END, a.attnum,"
    " CASE WHEN b.typtype = 'b' AND b.typelem = 0 AND b.typnamespace <> 'pg_catalog'::regnamespace"
    "  THEN format('OPERATOR(%s.=)', b.typnamespace::regnamespace) ELSE '=' END,"
    " a.attnum = ANY (c.leaders), a.attname = ANY (c.partition_key),"
    " a.attcollation IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic)"
    " FROM c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0"
    " JOIN pg_type t ON t.oid = a.atttypid"
    " JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)"
    " ORDER BY c.nspname, c.relname, a.attnum";

static struct column read_column(const PGresult *rows, int row)
{
    return (struct column){
        .name = db_text(rows, row, 6),
        .sql_name = db_text(rows, row, 7),
        .sql_type = db_text(rows, row, 8),
        .type = (Oid)db_number(rows, row, 9),
        .type_modifier = (int)db_number(rows, row, 10),
        .not_null = db_bool(rows, row, 11),
        .generated = db_bool(rows, row, 12),
        .is_domain = db_bool(rows, row, 13),
        .default_sql = db_text(rows, row, 14),
        .enum_labels = db_text(rows, row, 15),
        .number = (int)db_number(rows, row, 16),
        .sql_equals = db_text(rows, row, 17),
        .leads_index = db_bool(rows, row, 18),
        .in_partition_key = db_bool(rows, row, 19),
        .is_loosely_collated = db_bool(rows, row, 20),
    };
}

static struct table *read_table(PGresult **catalogue, int first)
{
    const PGresult *rows = *catalogue;
    struct table *table = g_new(struct table, 1);
    *table = (struct table){
        .oid = (Oid)db_number(rows, first, 0),
        .schema = db_text(rows, first, 1),
        .name = db_text(rows, first, 2),
        .sql_name = db_text(rows, first, 3),
        .partitioned = db_bool(rows, first, 4),
        .unique_keys = db_text(rows, first, 5),
        .catalogue = g_atomic_rc_box_acquire(catalogue),
    };
    while (first + table->column_count < PQntuples(rows) &&
           db_number(rows, first + table->column_count, 0) == table->oid)
        table->column_count++;
    table->columns = g_new(struct column, table->column_count);
    for (int i = 0; i < table->column_count; i++)
        table->columns[i] = read_column(rows, first + i);
    return table;
}

static void clear_catalogue(void *catalogue)
{
    PQclear(*(PGresult **)catalogue);
}

GPtrArray *table_load_many(struct db *db, const char *oids, struct error *err)
{
    PGresult *rows = db_query(db, err, describe_tables, oids);
    if (!rows)
        return NULL;
    PGresult **catalogue = g_atomic_rc_box_dup(sizeof(PGresult *), &rows);
    GPtrArray *tables = g_ptr_array_new_with_free_func((GDestroyNotify)table_free);
    for (int row = 0; row < PQntuples(rows);) {
        struct table *table = read_table(catalogue, row);
        g_ptr_array_add(tables, table);
        row += table->column_count;
    }
    g_atomic_rc_box_release_full(catalogue, clear_catalogue);
    return tables;
}

struct table *table_load(struct db *db, const char *name, struct error *err)
{
    g_autofree char *qualified = table_qualify(db, name, err);
    if (!qualified)
        return NULL;
    g_autoptr(PGresult) oid = db_query(db, err, "SELECT ARRAY[to_regclass($1)::oid]", qualified);
    if (!oid)
        return NULL;
    g_autoptr(GPtrArray) tables = table_load_many(db, db_text(oid, 0, 0), err);
    if (!tables)
        return NULL;
    if (tables->len == 0) {
        explain_missing(db, qualified, err);
        return NULL;
    }
    return g_ptr_array_steal_index(tables, 0);
}

void table_free(struct table *table)
{
    if (!table)
        return;
    g_atomic_rc_box_release_full(table->catalogue, clear_catalogue);
    g_free(table->columns);
    g_free(table);
}

static bool has_number(const struct table *table, const int *columns, int count, const char *number)
{
    for (int i = 0; i < count; i++) {
        if (table->columns[columns[i]].number == g_ascii_strtoll(number, NULL, 10))
            return true;
    }
    return false;
}

bool table_is_unique(const struct table *table, const int *columns, int count)
{
    g_auto(GStrv) keys = g_strsplit(table->unique_keys ? table->unique_keys : "", ",", -1);
    for (char **key = keys; *key; key++) {
        g_auto(GStrv) numbers = g_strsplit(*key, " ", -1);
        char **number = numbers;
        while (*number && has_number(table, columns, count, *number))
            number++;
        if (!*number)
            return true;
    }
    return false;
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

void table_explain_hidden(const char *table, const char *role, struct error *err)
{
    error_set(err, ERROR_OPERATOR, "row-level security may hide rows of %s from role %s", table,
              role);
    error_hint(err, "run `ALTER ROLE %s BYPASSRLS`", role);
}

bool tables_require_visible(struct db *db, const char *oids, struct error *err)
{
    g_autoptr(PGresult) hidden =
        db_query(db, err,
                 "SELECT format('%s.%I', relnamespace::regnamespace, relname),"
                 " quote_ident(current_user) FROM pg_class c WHERE oid = ANY ($1::oid[]) "
                 "AND " TABLE_HIDES_ROWS("c.oid", "'*', 'r'") " LIMIT 1",
                 oids);
    if (!hidden)
        return false;
    if (PQntuples(hidden) == 0)
        return true;
    table_explain_hidden(db_text(hidden, 0, 0), db_text(hidden, 0, 1), err);
    return false;
}

bool table_require_visible(struct db *db, const struct table *table, struct error *err)
{
    g_autofree char *oids = g_strdup_printf("{%u}", table->oid);
    return tables_require_visible(db, oids, err);
}
