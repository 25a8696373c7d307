#include "outbox/check.h"

#include "base/text.h"
#include "db/sql.h"
#include "outbox/check_rows.h"
#include "outbox/row_store.h"

/* The columns of describe_tables. */
enum {
    FACT_INDEX,
    FACT_UNLOGGED,
    FACT_INHERITED,
    FACT_NO_IDENTITY,
    FACT_ROLE,
    FACT_HIDDEN,
    FACT_LACKING,
    FACT_REFERRER,
};

/* $1 holds the tables, $2 and $3 the columns that marks write, and $4 says whether they delete. A
 * table without a replica identity refuses the changes that any publication of it publishes. */
static const char describe_tables[] =
    "WITH given AS (SELECT place - 1 AS index, relid, status, sent_at"
    "  FROM unnest($1::oid[], $2::text[], $3::text[]) WITH ORDINALITY g (relid, status, sent_at, "
    "place)"
    "  WHERE EXISTS (SELECT FROM pg_class WHERE oid = relid)),"
    " member AS MATERIALIZED (SELECT index, c.oid, relpersistence, relreplident, relkind,"
    "  format('%s.%I', relnamespace::regnamespace, relname) AS name FROM given g,"
    "  unnest(ARRAY(SELECT g.relid UNION SELECT relid::oid FROM pg_partition_tree(g.relid))) m "
    "(relid),"
    "  pg_class c WHERE c.oid = m.relid),"
    " nameless AS MATERIALIZED (SELECT * FROM member m WHERE relkind = 'r' AND relreplident <> 'f'"
    "  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = m.oid AND indimmediate AND CASE"
    "   relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)),"
    " published AS MATERIALIZED (SELECT pubname, pubupdate, pubdelete, t.relid FROM pg_publication,"
    "  pg_get_publication_tables(pubname::text) t"
    "  WHERE (pubupdate OR pubdelete) AND EXISTS (SELECT FROM nameless)),"
    " unlogged AS (SELECT index, min(name) AS name FROM member WHERE relpersistence <> 'p' GROUP "
    "BY 1),"
    " refusing AS (SELECT index, min(ARRAY[name, quote_ident(pubname)]) AS names"
    "  FROM nameless m JOIN given g USING (index) JOIN published p ON p.relid IN (m.oid, g.relid)"
    "  WHERE pubupdate AND coalesce(status, sent_at) IS NOT NULL OR pubdelete AND $4 GROUP BY 1)"
    " SELECT index, unlogged.name, EXISTS (SELECT FROM pg_inherits WHERE inhparent = relid),"
    " names[1] || chr(10) || names[2], quote_ident(current_user), " TABLE_HIDES_ROWS(
        "relid",
        "'*'") ","
               " concat_ws(', ', CASE WHEN NOT has_table_privilege(relid, 'SELECT') THEN 'SELECT' "
               "END,"
               "  CASE WHEN NOT (has_column_privilege(relid, status, 'UPDATE')"
               "   AND has_column_privilege(relid, sent_at, 'UPDATE')) THEN 'UPDATE' END,"
               "  CASE WHEN $4 AND NOT has_table_privilege(relid, 'DELETE') THEN 'DELETE' END),"
               " (SELECT min(conrelid::regclass::text) FROM pg_constraint WHERE $4 AND confrelid = "
               "relid"
               "  AND confdeltype IN ('a', 'r'))"
               " FROM given LEFT JOIN unlogged USING (index) LEFT JOIN refusing USING (index) "
               "ORDER BY index";

struct error *outbox_findings_add(GArray *findings, enum outbox_severity severity,
                                  const struct outbox *outbox)
{
    struct outbox_finding finding = {severity, outbox};
    g_array_append_val(findings, finding);
    return &g_array_index(findings, struct outbox_finding, findings->len - 1).what;
}

static const char *marked_column(const struct outbox *outbox, int index)
{
    return outbox->rows->marked_columns && index >= 0 ? outbox_column(outbox, index)->name : NULL;
}

static PGresult *read_facts(struct db *db, const struct outboxes *outboxes, struct error *err)
{
    g_autoptr(GString) oids = g_string_new("{}");
    g_autoptr(GString) statuses = g_string_new("{}");
    g_autoptr(GString) sent_ats = g_string_new("{}");
    for (size_t i = 0; i < outboxes->count; i++) {
        const struct outbox *outbox = outboxes->items[i];
        sql_array_add(oids, slice_of(number_text(outbox->table->oid).text));
        sql_array_add(statuses, slice_of(marked_column(outbox, outbox->layout.status)));
        sql_array_add(sent_ats, slice_of(marked_column(outbox, outbox->layout.sent_at)));
    }
    bool deletes = outboxes->config->relay.after_publish == AFTER_DELETE;
    return db_query(db, err, describe_tables, oids->str, statuses->str, sent_ats->str,
                    deletes ? "true" : "false");
}

static void check_storage(GArray *findings, const struct outbox *outbox, const PGresult *facts,
                          int row)
{
    const char *unlogged = db_text(facts, row, FACT_UNLOGGED);
    if (unlogged) {
        struct error *what = outbox_findings_add(findings, OUTBOX_BROKEN, outbox);
        error_set(what, ERROR_OPERATOR, "table %s is UNLOGGED, so its inserts never reach the WAL",
                  unlogged);
        error_hint(what, "run `ALTER TABLE %s SET LOGGED`", unlogged);
    }
    if (db_bool(facts, row, FACT_INHERITED) && !outbox->table->partitioned) {
        struct error *what = outbox_findings_add(findings, OUTBOX_BROKEN, outbox);
        error_set(what, ERROR_OPERATOR,
                  "other tables inherit from %s, and their rows would be missed", outbox->name);
        error_hint(what, "use declarative partitioning, or a relay for each table");
    }
}

static void check_marks(GArray *findings, const struct outbox *outbox, const PGresult *facts,
                        int row)
{
    if (db_text(facts, row, FACT_NO_IDENTITY)) {
        g_auto(GStrv) names = g_strsplit(db_text(facts, row, FACT_NO_IDENTITY), "\n", 2);
        struct error *what = outbox_findings_add(findings, OUTBOX_BROKEN, outbox);
        error_set(what, ERROR_OPERATOR,
                  "rows of %s cannot be marked or deleted: it has no replica identity, and "
                  "publication %s publishes such changes",
                  names[0], names[1]);
        error_hint(what, "give it a primary key, or run `ALTER TABLE %s REPLICA IDENTITY FULL`",
                   names[0]);
    }
    const char *referrer = db_text(facts, row, FACT_REFERRER);
    if (referrer) {
        struct error *what = outbox_findings_add(findings, OUTBOX_RISK, outbox);
        error_set(what, ERROR_OPERATOR,
                  "a foreign key of %s refers to %s, so a published row may refuse to be deleted",
                  referrer, outbox->name);
        error_hint(what, "set relay.after_publish = mark, or give the key an ON DELETE action");
    }
}

static void check_role(GArray *findings, const struct outbox *outbox, const PGresult *facts,
                       int row)
{
    const char *role = db_text(facts, row, FACT_ROLE);
    const char *lacking = db_text(facts, row, FACT_LACKING);
    if (*lacking) {
        struct error *what = outbox_findings_add(findings, OUTBOX_BROKEN, outbox);
        error_set(what, ERROR_OPERATOR, "role %s lacks %s on %s", role, lacking, outbox->name);
        error_hint(what, "run `GRANT %s ON %s TO %s`", lacking, outbox->name, role);
    }
    if (db_bool(facts, row, FACT_HIDDEN))
        table_explain_hidden(outbox->name, role,
                             outbox_findings_add(findings, OUTBOX_BROKEN, outbox));
}

/* A partitioned table's unique indexes must hold its partition key, so such an index is the most
 * that its owner can give. */
static bool is_unique_in_partition(const struct outbox *outbox)
{
    const struct table *table = outbox->table;
    g_autofree int *columns = g_new(int, table->column_count + ID_MAX_COLUMNS);
    int count = outbox->layout.id_count;
    memcpy(columns, outbox->layout.ids, (size_t)count * sizeof *columns);
    for (int i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (column->in_partition_key &&
            (outbox->rows->id_is_uuid || type_is_time(column->type) || i == outbox->layout.status))
            columns[count++] = i;
    }
    return table_is_unique(table, columns, count);
}

static void check_ids(GArray *findings, const struct outbox *outbox)
{
    const char *id = outbox->config->outbox.id_column;
    if (!outbox->rows->id_is_unique && !is_unique_in_partition(outbox)) {
        struct error *what = outbox_findings_add(findings, OUTBOX_RISK, outbox);
        error_set(what, ERROR_OPERATOR,
                  "no unique index of %s covers only %s, so two events can have one id",
                  outbox->name, id);
        row_store_hint_unique_id(outbox, what);
    }
    if (!outbox->rows->id_is_indexed && outbox->after_publish != AFTER_KEEP) {
        struct error *what = outbox_findings_add(findings, OUTBOX_WARNING, outbox);
        error_set(what, ERROR_OPERATOR, "%s has no index on %s, so each mark reads the whole table",
                  outbox->name, id);
        error_hint(what, "run `CREATE INDEX ON %s (%s)`", outbox->name, id);
    }
}

static void check_zone(GArray *findings, const struct outbox *outbox, const char *database_zone)
{
    const char *const utc[] = {"UTC", "Etc/UTC", "GMT", "Etc/GMT", NULL};
    if (outbox->zone || outbox->config->outbox.time_zone || g_strv_contains(utc, database_zone))
        return;
    const int times[] = {outbox->layout.time, outbox->layout.due, outbox->layout.sent_at};
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        const struct column *column = times[i] < 0 ? NULL : outbox_column(outbox, times[i]);
        if (!column || column->type != TYPE_TIMESTAMP)
            continue;
        if (column->default_sql)
            return;
        struct error *what = outbox_findings_add(findings, OUTBOX_WARNING, outbox);
        error_set(
            what, ERROR_CONFIG,
            "column \"%s\" of %s has no time zone and is read as UTC, but the database is in %s",
            column->name, outbox->name, database_zone);
        error_hint(what, "set outbox.time_zone to the zone in which the application writes it");
        return;
    }
}

static void check_left_out(GArray *findings, const struct outboxes *outboxes)
{
    for (guint i = 0; i < outboxes->left_out->len; i++) {
        const struct left_out *table = outboxes->left_out->pdata[i];
        bool may_be_meant = table->reason == LEFT_OUT_UNFIT && outboxes->count > 0;
        struct error *what =
            outbox_findings_add(findings, may_be_meant ? OUTBOX_WARNING : OUTBOX_RISK, NULL);
        error_set(what, ERROR_CONFIG, "%s", table->text);
        error_hint(what, "%s", table->hint);
    }
    if (outboxes->count > 0 || outboxes->left_out->len > 0 ||
        outboxes->config->outbox.layout == LAYOUT_MESSAGES)
        return;
    struct error *what = outbox_findings_add(findings, OUTBOX_RISK, NULL);
    error_set(what, ERROR_CONFIG, "no table matches %s", outboxes->config->outbox.table);
    error_hint(what, "correct outbox.table, unless the tables are still to be made");
}

GArray *outboxes_check(struct db *db, const struct outboxes *outboxes, unsigned checks,
                       struct error *err)
{
    g_autoptr(PGresult) facts = read_facts(db, outboxes, err);
    if (!facts)
        return NULL;
    g_autoptr(GArray) findings = g_array_new(FALSE, FALSE, sizeof(struct outbox_finding));
    check_left_out(findings, outboxes);
    for (int row = 0; row < PQntuples(facts); row++) {
        const struct outbox *outbox = outboxes->items[db_number(facts, row, FACT_INDEX)];
        check_storage(findings, outbox, facts, row);
        if (checks & OUTBOX_CHECK_ROLE)
            check_role(findings, outbox, facts, row);
        check_marks(findings, outbox, facts, row);
        check_ids(findings, outbox);
        check_zone(findings, outbox, db->application.time_zone);
    }
    if ((checks & OUTBOX_CHECK_ROWS) && !check_rows(db, outboxes, findings, err))
        return NULL;
    return g_steal_pointer(&findings);
}

bool outboxes_require_visible(struct db *db, const struct outboxes *outboxes, struct error *err)
{
    g_autoptr(GString) oids = g_string_new("{}");
    for (size_t i = 0; i < outboxes->count; i++)
        sql_array_add(oids, slice_of(number_text(outboxes->items[i]->table->oid).text));
    return tables_require_visible(db, oids->str, err);
}
