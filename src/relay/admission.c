#include "relay/admission.h"

#include "base/log.h"
#include "base/text.h"
#include "db/sql.h"
#include "outbox/encoder.h"
#include "relay/served.h"

enum {
    MOST_LINES = 20
};

bool admission_check_encoders(const struct outboxes *outboxes, struct error *err)
{
    for (size_t i = 0; i < outboxes->count; i++) {
        GUARD(encoder_free) struct encoder *encoder = encoder_new(outboxes->items[i], err);
        if (!encoder)
            return false;
    }
    return true;
}

bool admission_check_wal2json(const struct db *db, const struct table *table, struct error *err)
{
    bool is_utf8 = g_strcmp0(PQparameterStatus(db->conn, "server_encoding"), "UTF8") == 0;
    if (is_utf8 && !(table && table->partitioned && !table->is_appended))
        return true;
    error_set(err, ERROR_OPERATOR, "wal2json cannot serve %s: %s",
              table ? table->sql_name : "the outbox",
              is_utf8 ? "it is partitioned, and new partitions would be missed"
                      : "the database's encoding is not UTF8");
    return FAIL_HINT(err, "set relay.plugin = pgoutput");
}

bool admission_check_publication(struct db *db, const char *name, struct error *err)
{
    g_autofree char *sql_name = sql_identifier(name);
    g_autoptr(PGresult) found =
        db_query(db, err, "SELECT pubinsert FROM pg_publication WHERE pubname = $1", name);
    if (!found)
        return false;
    if (PQntuples(found) == 0) {
        error_set(err, ERROR_OPERATOR, "publication %s does not exist", sql_name);
        g_strlcpy(err->sqlstate, "42704", sizeof err->sqlstate);
        return FAIL_HINT(err, "run `walpost init`");
    }
    if (db_bool(found, 0, 0))
        return true;
    error_set(err, ERROR_OPERATOR, "publication %s leaves inserts out", sql_name);
    return FAIL_HINT(err, "run `ALTER PUBLICATION %s SET (publish = 'insert')`", sql_name);
}

/* `facts` says whether the publication names partitions, has the table, and filters it. */
static void explain_unpublished(struct outbox_finding *finding, const char *publication,
                                const PGresult *facts, int row, bool is_many)
{
    const char *table = finding->outbox->name;
    struct error *err = &finding->what;
    if (finding->outbox->table->partitioned && db_bool(facts, row, 1)) {
        error_set(err, ERROR_OPERATOR, "publication %s names partitions instead of %s", publication,
                  table);
        error_hint(err, "run `ALTER PUBLICATION %s SET (publish_via_partition_root = true)`",
                   publication);
    } else if (!db_bool(facts, row, 2)) {
        error_set(err, ERROR_OPERATOR, "table %s is not in publication %s", table, publication);
        g_strlcpy(err->sqlstate, "42704", sizeof err->sqlstate);
        if (is_many && db_bool(facts, row, 3))
            error_hint(err, "run `walpost init`; its pending rows are published then");
        else
            error_hint(err, "run `ALTER PUBLICATION %s ADD TABLE %s`", publication, table);
    } else {
        error_set(err, ERROR_OPERATOR, "publication %s filters the rows or columns of %s",
                  publication, table);
        error_hint(
            err,
            "run `ALTER PUBLICATION %1$s DROP TABLE %2$s; ALTER PUBLICATION %1$s ADD TABLE %2$s`",
            publication, table);
    }
}

GArray *admission_find_unpublished(struct db *db, const struct outboxes *outboxes, const char *name,
                                   struct error *err)
{
    g_autofree char *oids = served_oids(outboxes, false);
    g_autoptr(PGresult) facts = db_query(
        db, err,
        "WITH p AS (SELECT oid, pubname, pubviaroot FROM pg_publication WHERE pubname = $1),"
        " passed AS MATERIALIZED (SELECT t.relid FROM p, pg_get_publication_tables(pubname::text) "
        "t),"
        " filtered AS MATERIALIZED (SELECT prrelid FROM pg_publication_rel r, p WHERE prpubid = "
        "p.oid"
        "  AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)"
        " SELECT place - 1, (SELECT NOT pubviaroot FROM p), relid IN (TABLE passed),"
        " (SELECT obj_description(oid, 'pg_publication') = 'made by walpost' FROM p)"
        " FROM unnest($2::oid[]) WITH ORDINALITY given (relid, place)"
        " WHERE relid NOT IN (TABLE passed) OR relid IN (TABLE filtered) ORDER BY place",
        name, oids);
    if (!facts)
        return NULL;
    g_autofree char *sql_name = sql_identifier(name);
    GArray *findings = g_array_new(FALSE, FALSE, sizeof(struct outbox_finding));
    for (int row = 0; row < PQntuples(facts); row++) {
        struct outbox_finding finding = {OUTBOX_BROKEN, outboxes->items[db_number(facts, row, 0)]};
        explain_unpublished(&finding, sql_name, facts, row, outboxes->is_many);
        g_array_append_val(findings, finding);
    }
    return findings;
}

static bool add_plugins_findings(GArray *findings, struct db *db, const struct outboxes *outboxes,
                                 struct admission admission, struct error *err)
{
    for (size_t i = 0; g_strcmp0(admission.plugin, "wal2json") == 0 && i < outboxes->count; i++) {
        struct outbox_finding finding = {OUTBOX_BROKEN, outboxes->items[i]};
        if (!admission_check_wal2json(db, finding.outbox->table, &finding.what))
            g_array_append_val(findings, finding);
    }
    if (!admission.publication)
        return true;
    g_autoptr(GArray) unpublished =
        admission_find_unpublished(db, outboxes, admission.publication, err);
    if (!unpublished)
        return false;
    g_array_append_vals(findings, unpublished->data, unpublished->len);
    return true;
}

static void log_findings(const GArray *findings, GHashTable *logged)
{
    int64_t count = 0;
    /* What keeps a table out comes first, so that it is not among the lines that are cut. */
    for (int pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < findings->len; i++) {
            const struct outbox_finding *finding =
                &g_array_index(findings, struct outbox_finding, i);
            bool keeps_out = finding->severity == OUTBOX_BROKEN || !finding->outbox;
            if (keeps_out != (pass == 0) ||
                (logged && !g_hash_table_add(logged, g_strdup(finding->what.text))))
                continue;
            if (++count <= MOST_LINES)
                log_failure(finding->severity == OUTBOX_BROKEN ? LOG_ERROR : LOG_WARNING,
                            &finding->what);
        }
    }
    if (count > MOST_LINES)
        log_warning("`walpost doctor` lists %s",
                    count_text(count - MOST_LINES, "more finding").text);
}

bool admission_run(struct db *db, struct outboxes *outboxes, struct admission admission,
                   struct error *err)
{
    g_autoptr(GArray) findings = outboxes_check(db, outboxes, admission.checks, err);
    if (!findings || !add_plugins_findings(findings, db, outboxes, admission, err))
        return false;
    g_autoptr(GHashTable) broken = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < findings->len; i++) {
        struct outbox_finding *finding = &g_array_index(findings, struct outbox_finding, i);
        if (finding->severity != OUTBOX_BROKEN || !finding->outbox)
            continue;
        if (!outboxes->is_many) {
            *err = finding->what;
            return false;
        }
        g_hash_table_insert(broken, (void *)finding->outbox, &finding->what);
    }
    log_findings(findings, admission.logged);
    GHashTableIter each;
    g_hash_table_iter_init(&each, broken);
    for (void *outbox, *why; g_hash_table_iter_next(&each, &outbox, &why);)
        outboxes_leave_out(outboxes, outbox, why);
    return true;
}
