/* A table as the catalogue describes it at one moment. */
#pragma once

#include "db/db.h"

/* The built-in types that walpost tells apart. These OIDs never change. */
enum {
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_JSON = 114,
    TYPE_FLOAT4 = 700,
    TYPE_FLOAT8 = 701,
    TYPE_BPCHAR = 1042,
    TYPE_VARCHAR = 1043,
    TYPE_DATE = 1082,
    TYPE_TIME = 1083,
    TYPE_TIMESTAMP = 1114,
    TYPE_TIMESTAMPTZ = 1184,
    TYPE_TIMETZ = 1266,
    TYPE_NUMERIC = 1700,
    TYPE_UUID = 2950,
    TYPE_JSONB = 3802,
};

struct column {
    const char *name;
    const char *sql_name; /* quoted where needed */
    const char *sql_type; /* without a length or precision */
    Oid type;             /* of a domain, its base type */
    int type_modifier;
    bool not_null;
    bool generated;
    bool is_domain;
    const char *default_sql;  /* NULL where it has no default */
    const char *enum_labels;  /* comma separated; NULL where it is no enum */
    int number;               /* its attnum, which a rename keeps */
    const char *sql_equals;   /* its type's = operator, as it is found under any search_path */
    bool is_loosely_collated; /* its collation takes some different texts as equal */
    bool leads_index;         /* it is the first column of an index over all rows */
    bool in_partition_key;    /* of the table or of one of its partitions */
};

struct table {
    Oid oid;
    const char *schema, *name;
    const char *sql_name; /* with its schema, quoted where needed */
    bool partitioned;
    bool is_appended; /* walpost makes its partitions, all in one schema; set by its outbox */
    int column_count;
    struct column *columns;
    const char *unique_keys; /* the column numbers of each unique index, as in "1 2,4" */
    PGresult **catalogue;    /* holds the strings; tables that were loaded together share it */
};

/* `name` is as in SQL; without a schema it is in public. Returns the name as in table.sql_name,
 * whether or not the table exists, for the caller to free. */
char *table_qualify(struct db *db, const char *name, struct error *err);

/* A missing table is an ERROR_CONFIG with SQLSTATE 42P01, whose hint names a similar one or init.
 */
struct table *table_load(struct db *db, const char *name, struct error *err);
/* Loads the tables whose OIDs are in the SQL array `oids` with one query, ordered by name. One that
 * no longer exists is left out. The result frees its elements. */
GPtrArray *table_load_many(struct db *db, const char *oids, struct error *err);
void table_free(struct table *table);
GUARD_DEFINE(table, table_free)

/* Whether a unique index keeps two rows from having the same values in those columns. */
bool table_is_unique(const struct table *table, const int *columns, int count);

static inline bool type_is_integer(Oid type)
{
    return type == TYPE_INT2 || type == TYPE_INT4 || type == TYPE_INT8;
}

static inline bool type_is_number(Oid type)
{
    return type_is_integer(type) || type == TYPE_NUMERIC || type == TYPE_FLOAT4 ||
           type == TYPE_FLOAT8;
}

static inline bool type_is_time(Oid type)
{
    return type == TYPE_TIMESTAMPTZ || type == TYPE_TIMESTAMP || type == TYPE_DATE;
}

/* The index of the column with exactly that name, else of the only one that differs in letter case
 * alone, else -1. Double quotes around `name` are dropped. */
int table_find_column(const struct table *table, const char *name);

/* The same, but where there is none it fills `err` with an ERROR_CONFIG that names `option` and
 * suggests a column. A generated column is refused too, as the WAL does not carry it. */
int table_require_column(const struct table *table, const char *name, const char *option,
                         struct error *err);

/* SQL: whether row-level security may hide rows of the table with the OID `relid` from this role.
 * A policy for one of `commands`, as in pg_policy, that lets every row through hides none. */
#define TABLE_HIDES_ROWS(relid, commands)                                                          \
    "(row_security_active(" relid                                                                  \
    ") AND NOT coalesce((SELECT bool_and(polpermissive) AND bool_or("                              \
    " polcmd IN (" commands ") AND pg_get_expr(polqual, polrelid) = 'true'"                        \
    " AND coalesce(pg_get_expr(polwithcheck, polrelid), 'true') = 'true')"                         \
    " FROM pg_policy WHERE polrelid = " relid " AND EXISTS (SELECT FROM unnest(polroles) role"     \
    " WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)), false))"

/* Fails with ERROR_OPERATOR where row-level security may hide rows from this connection's role. */
MUST_CHECK bool table_require_visible(struct db *db, const struct table *table, struct error *err);
/* The same for each table in the SQL array `oids`. */
MUST_CHECK bool tables_require_visible(struct db *db, const char *oids, struct error *err);
/* Fills in that error. `role` is quoted as in SQL. */
void table_explain_hidden(const char *table, const char *role, struct error *err);
