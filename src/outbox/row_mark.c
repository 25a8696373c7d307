/* The statements that change the user's rows, and the guard against ids that repeat. */
#include "outbox/row_store.h"

#include "db/sql.h"

/* Without an index, each look for repeated ids reads the whole table. Where no mark has to do that
 * anyway, walpost looks only while the table is smaller than this. */
#define UNINDEXED_WATCH_BYTES (32 * 1024 * 1024)

/* `repeated` holds an id that stands for several rows, if there is one. */
static bool refuse_repeated_id(const struct outbox *outbox, const PGresult *repeated,
                               struct error *err)
{
    if (PQntuples(repeated) == 0)
        return true;
    error_set(err, ERROR_OPERATOR,
              "several rows of %s have the id %.100s, so their events cannot be told apart",
              outbox->name, db_text(repeated, 0, 0));
    row_store_hint_unique_id(outbox, err);
    return false;
}

void row_store_hint_unique_id(const struct outbox *outbox, struct error *err)
{
    const struct table *table = outbox->table;
    g_auto(GStrv) keys = g_strsplit(table->unique_keys ? table->unique_keys : "", ",", -1);
    g_auto(GStrv) numbers = g_strsplit(keys[0] ? keys[0] : "", " ", -1);
    g_autoptr(GString) names = g_string_new(NULL);
    for (char **number = numbers; *number; number++) {
        for (int i = 0; i < table->column_count; i++) {
            if (table->columns[i].number == g_ascii_strtoll(*number, NULL, 10) &&
                i != outbox->layout.status && i != outbox->layout.sent_at)
                g_string_append_printf(names, "%s%s", names->len ? ", " : "",
                                       table->columns[i].name);
        }
    }
    if (names->len > 0 && strcmp(names->str, outbox->config->outbox.id_column) != 0)
        error_hint(err, "set outbox.id_column = %s", names->str);
    else
        error_hint(err, "give each row an id of its own, or name the columns that tell rows apart "
                        "in outbox.id_column");
}

static bool watch_ids(struct db *db, const struct outbox *outbox, const char *ids,
                      struct error *err)
{
    const struct row_store *rows = outbox->rows;
    if (rows->id_is_unique)
        return true;
    g_autofree char *is_given = row_store_id_in(outbox, "$1");
    g_autofree char *sql = g_strdup_printf(
        "SELECT %s FROM %s o WHERE %s AND %s AND ($2 OR (SELECT sum(pg_relation_size(relid)) < %d"
        " FROM (SELECT $3::regclass UNION SELECT relid FROM pg_partition_tree($3)) tree (relid)))"
        " GROUP BY 1 HAVING count(*) > 1 LIMIT 1",
        rows->id, outbox->name, is_given, rows->is_event, UNINDEXED_WATCH_BYTES);
    g_autoptr(PGresult) repeated =
        db_query(db, err, sql, ids, rows->id_is_indexed ? "true" : "false", outbox->name);
    if (!repeated)
        return FAIL_PREFIX(err, "could not read %s", outbox->name);
    return refuse_repeated_id(outbox, repeated, err);
}

/* Shown thousands of ids, the planner weighs each of them, and then often chooses a bitmap or reads
 * the whole table. Out of its sight in a subquery, they get one index scan in the ids' order, which
 * also brings the new index entries to the same pages one after another. The planner does need
 * them to leave partitions out, and to hash them where there is no index. */
static char *id_in(const struct outbox *outbox, const char *ids)
{
    if (!outbox->rows->id_is_unique || outbox->layout.id_count > 1 || outbox->table->partitioned)
        return row_store_id_in(outbox, ids);
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    return g_strdup_printf("o.%1$s %2$s ANY ((SELECT %3$s::pg_catalog.text[]::%4$s[])::%4$s[])",
                           id->sql_name, id->sql_equals, ids,
                           type_is_integer(id->type) ? "bigint" : id->sql_type);
}

/* Deletes the rows where `assignments` is NULL. */
static char *change_statement(const struct outbox *outbox, const char *assignments, const char *ids)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *is_given = id_in(outbox, ids);
    GString *sql = g_string_new(NULL);
    if (assignments)
        g_string_printf(sql, "UPDATE %s o SET %s WHERE %s", outbox->name, assignments, is_given);
    else
        g_string_printf(sql, "DELETE FROM %s o WHERE %s", outbox->name, is_given);
    if (rows->id_is_unique)
        return g_string_free(sql, FALSE);
    /* Counting the very rows that were changed leaves no moment for another to slip in. */
    g_string_prepend(sql, "WITH changed (id) AS (");
    g_string_append_printf(sql,
                           " AND %s RETURNING %s) SELECT id FROM changed GROUP BY id"
                           " HAVING pg_catalog.count(*) > 1 LIMIT 1",
                           rows->is_event, rows->id);
    return g_string_free(sql, FALSE);
}

/* Whether the mark changes rows. If so, it deletes them where `*assignments` is NULL. */
static bool changes_rows(const struct outbox *outbox, enum mark mark, const char **assignments)
{
    if (mark == MARK_SKIPPED && !outbox->rows->assignments[mark])
        mark = MARK_SENT;
    *assignments = outbox->rows->assignments[mark];
    return *assignments || (mark == MARK_SENT && outbox->after_publish == AFTER_DELETE);
}

bool row_store_append_mark(GString *script, const struct outbox *outbox, enum mark mark,
                           const char *ids)
{
    const char *assignments = NULL;
    if (!outbox->rows->id_is_unique)
        return false;
    if (strcmp(ids, "{}") == 0 || !changes_rows(outbox, mark, &assignments))
        return true;
    g_autofree char *literal = sql_literal(ids);
    g_autofree char *sql = change_statement(outbox, assignments, literal);
    g_string_append_printf(script, "%s;", sql);
    return true;
}

bool row_store_mark(struct db *db, const struct outbox *outbox, enum mark mark, const char *ids,
                    struct error *err)
{
    const char *assignments = NULL;
    if (!outbox->rows || strcmp(ids, "{}") == 0)
        return true;
    if (!changes_rows(outbox, mark, &assignments))
        return watch_ids(db, outbox, ids, err);
    g_autofree char *literal = sql_literal(ids);
    g_autofree char *statement = change_statement(outbox, assignments, literal);
    /* The table's triggers rely on the application's settings. Only the last result of a script
     * comes back, so the switch back joins it only where no result is needed. */
    g_autoptr(GString) script = g_string_new(NULL);
    db_append_application_settings(db, script);
    g_string_append_printf(script, "%s;", statement);
    g_autoptr(GString) switch_back = g_string_new(NULL);
    db_append_own_settings(db, outbox->rows->id_is_unique ? script : switch_back);
    g_autoptr(PGresult) repeated = db_query(db, err, script->str);
    if (!repeated)
        return FAIL_PREFIX(err, "could not %s rows of %s", assignments ? "mark" : "delete",
                           outbox->name);
    if (outbox->rows->id_is_unique)
        return true;
    return refuse_repeated_id(outbox, repeated, err) && db_exec(db, err, switch_back->str);
}

bool row_store_check_ids(struct db *db, const struct outbox *outbox, const char *condition,
                         struct error *err)
{
    const struct row_store *rows = outbox->rows;
    if (rows->id_is_unique)
        return true;
    g_autofree char *sql =
        g_strdup_printf("SELECT %1$s FROM %2$s o WHERE %3$s AND %1$s IS NOT NULL GROUP BY 1"
                        " HAVING count(*) > 1 AND bool_or(%4$s) LIMIT 1",
                        rows->id, outbox->name, rows->is_event, condition);
    g_autoptr(PGresult) repeated = db_query(db, err, sql);
    if (!repeated)
        return FAIL_PREFIX(err, "could not read %s", outbox->name);
    return refuse_repeated_id(outbox, repeated, err);
}
