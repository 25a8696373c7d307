#include "outbox/matching.h"

#include "base/text.h"
#include "db/sql.h"
#include "outbox/names.h"

/* $4 is the role that ran `init`. Where that is not on record, it is the owner of walpost's own
 * tables, and before there are any, the present role. The schema is looked up and not joined,
 * because the planner expects a pattern to match one row and would compare every pair. */
static const char list_candidates[] =
    "WITH c AS MATERIALIZED (SELECT oid, relname, relowner,"
    "  (SELECT nspname FROM pg_namespace n WHERE n.oid = relnamespace) FROM pg_class"
    "  WHERE relkind IN ('r', 'p') AND NOT relispartition AND relname LIKE $2)"
    " SELECT format('%I.%I', nspname, relname), c.oid, CASE WHEN c.relowner <> ALL ("
    "  CASE WHEN cardinality($3::name[]) > 0"
    "  THEN ARRAY(SELECT oid FROM pg_roles WHERE rolname = ANY ($3))"
    "  ELSE ARRAY[(SELECT datdba FROM pg_database WHERE datname = current_database()), coalesce("
    "   (SELECT oid FROM pg_roles WHERE rolname = $4),"
    "   (SELECT relowner FROM pg_class WHERE relname = 'relay' AND relnamespace ="
    "    (SELECT oid FROM pg_namespace WHERE nspname = 'walpost')),"
    "   (SELECT oid FROM pg_roles WHERE rolname = current_user))] END)"
    "  THEN pg_get_userbyid(c.relowner) END"
    " FROM c WHERE nspname LIKE $1 AND nspname !~ '^(pg_|information_schema$|walpost$)'"
    " ORDER BY nspname, relname";

/* $1 is the schema or NULL, $2 the table's name, $3 the table that the relay has recorded, and $4
 * the application's search_path. */
static const char resolve_name[] =
    "WITH found AS (SELECT coalesce($1::text::name,"
    "  (SELECT nspname FROM pg_namespace WHERE format('%I.%I', nspname, $2::text::name) = $3),"
    "  (SELECT nspname FROM unnest($4::name[]) WITH ORDINALITY path (nspname, place)"
    "   JOIN pg_namespace n USING (nspname) JOIN pg_class c ON relnamespace = n.oid"
    "   WHERE relname = $2::name AND relkind IN ('r', 'p') ORDER BY place LIMIT 1),"
    "  'public') AS nspname)"
    " SELECT format('%I.%I', nspname, $2::name), (SELECT c.oid FROM pg_class c"
    "  JOIN pg_namespace n ON n.oid = relnamespace"
    "  WHERE n.nspname = found.nspname AND relname = $2::name AND relkind IN ('r', 'p')) FROM "
    "found";

static void match_free(void *pointer)
{
    struct match *match = pointer;
    g_free(match->name);
    g_free(match->untrusted_owner);
    g_free(match);
}

void matching_free(struct matching *matching)
{
    g_hash_table_unref(matching->by_name);
    g_ptr_array_unref(matching->matches);
    g_free(matching->recorded);
    g_free(matching->init_role);
    g_free(matching);
}

/* Roles other than the relay's may not be able to read its state, and before `init` there is none.
 */
static bool read_recorded(struct matching *matching, struct db *db, const struct config *config,
                          struct error *err)
{
    g_autoptr(PGresult) readable = db_query(
        db, err,
        "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = 'walpost' AND relname = 'relay'"
        " AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')");
    if (!readable)
        return false;
    if (PQntuples(readable) == 0)
        return true;
    g_autoptr(PGresult) relay = db_query(
        db, err,
        "SELECT coalesce(to_jsonb(r) ->> 'first_outbox', outbox), to_jsonb(r) ->> 'init_role',"
        " outbox = 'walpost.relay_table' FROM walpost.relay r WHERE slot = $1",
        names_resolve(config, db->database).slot);
    if (relay && PQntuples(relay) > 0) {
        matching->recorded = g_strdup(db_text(relay, 0, 0));
        matching->init_role = g_strdup(db_text(relay, 0, 1));
        /* Once a slot has served many tables, their sources stay, however short the list gets. */
        matching->is_many |= db_bool(relay, 0, 2);
    }
    return relay != NULL;
}

static void add_matches(struct matching *matching, const PGresult *rows, bool is_named)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        if (g_hash_table_contains(matching->by_name, db_text(rows, row, 0)))
            continue;
        struct match *match = g_new(struct match, 1);
        *match = (struct match){g_strdup(db_text(rows, row, 0)), (Oid)db_number(rows, row, 1),
                                is_named, is_named ? NULL : g_strdup(db_text(rows, row, 2))};
        g_ptr_array_add(matching->matches, match);
        g_hash_table_insert(matching->by_name, match->name, match);
    }
}

static PGresult *find_by_glob(const struct matching *matching, struct db *db,
                              const struct config *config, const struct pattern *pattern,
                              struct error *err)
{
    g_autoptr(GString) owners = g_string_new("{}");
    for (char **owner = config->outbox.owners; *owner; owner++)
        sql_array_add(owners, slice_of(*owner));
    g_autofree char *schema = sql_like_of_glob(pattern->schema ? pattern->schema : "public");
    g_autofree char *table = sql_like_of_glob(pattern->table);
    return db_query(db, err, list_candidates, schema, table, owners->str, matching->init_role);
}

static PGresult *find_by_name(const struct matching *matching, struct db *db,
                              const struct pattern *pattern, struct error *err)
{
    return db_query(db, err, resolve_name, pattern->schema, pattern->table, matching->recorded,
                    db->application.schemas);
}

/* A quoted name may hold * or ?. Where a table has that very name, it is meant, and no glob. */
static bool prefer_exact_names(const struct matching *matching, struct db *db, GPtrArray *patterns,
                               struct error *err)
{
    for (guint i = 0; i < patterns->len; i++) {
        struct pattern *pattern = patterns->pdata[i];
        if (!pattern->is_glob || !strchr(pattern->text, '"'))
            continue;
        g_autoptr(PGresult) table = find_by_name(matching, db, pattern, err);
        if (!table)
            return false;
        pattern->is_glob = db_text(table, 0, 1) == NULL;
    }
    return true;
}

static bool add_patterns(struct matching *matching, struct db *db, const struct config *config,
                         const GPtrArray *patterns, bool globs, struct error *err)
{
    for (guint i = 0; i < patterns->len; i++) {
        const struct pattern *pattern = patterns->pdata[i];
        if (pattern->is_glob != globs)
            continue;
        g_autoptr(PGresult) rows = globs ? find_by_glob(matching, db, config, pattern, err)
                                         : find_by_name(matching, db, pattern, err);
        if (!rows)
            return false;
        add_matches(matching, rows, !globs);
    }
    return true;
}

struct matching *matching_find(struct db *db, const struct config *config, struct error *err)
{
    g_autoptr(GPtrArray) patterns = patterns_parse(config->outbox.table, err);
    if (!patterns)
        return NULL;
    GUARD(matching_free) struct matching *matching = g_new(struct matching, 1);
    *matching = (struct matching){.matches = g_ptr_array_new_with_free_func(match_free),
                                  .by_name = g_hash_table_new(g_str_hash, g_str_equal)};
    if (config->outbox.layout == LAYOUT_MESSAGES) {
        matching->is_many = true;
        return g_steal_pointer(&matching);
    }
    if (!read_recorded(matching, db, config, err) ||
        !prefer_exact_names(matching, db, patterns, err))
        return NULL;
    matching->is_many |= patterns_are_many(patterns);
    if (!add_patterns(matching, db, config, patterns, false, err) ||
        !add_patterns(matching, db, config, patterns, true, err))
        return NULL;
    return g_steal_pointer(&matching);
}

char *matching_fingerprint(const struct matching *matching)
{
    g_autoptr(GString) all = g_string_new(NULL);
    for (guint i = 0; i < matching->matches->len; i++) {
        const struct match *match = matching->matches->pdata[i];
        g_string_append_printf(all, "%u %d %s\n", match->oid, !match->untrusted_owner, match->name);
    }
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, all->str, (gssize)all->len);
}
