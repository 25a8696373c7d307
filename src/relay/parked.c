#include "relay/parked.h"

#include "base/text.h"
#include "db/sql.h"
#include "publish/chunks.h"
#include "publish/publisher.h"
#include "publish/source_table.h"
#include "relay/session.h"

static char *chunks_of_parked(const char *slot, char *const *ids)
{
    g_autoptr(GString) wanted = g_string_new("{}");
    for (char *const *id = ids; id && *id; id++)
        sql_array_add(wanted, slice_of(*id));
    g_autofree char *literal = sql_literal(wanted->str);
    g_autofree char *rows = g_strdup_printf(
        "SELECT number AS id, octet_length(column_values::text) AS bytes FROM walpost.parked"
        " WHERE slot = '%s' AND (%s OR event_id = ANY (%s))",
        slot, ids ? "false" : "true", literal);
    return chunks_query(rows, "id");
}

static char *rows_query(const struct outbox *outbox)
{
    const struct column *id = outbox_column(outbox, outbox->layout.id);
    GString *sql = g_string_new("SELECT ");
    for (int i = 0; i < outbox->table->column_count; i++) {
        g_autofree char *name = sql_literal(outbox_column(outbox, i)->name);
        /* Unlike a cast, format() prints a value as the stream does. */
        g_string_append_printf(sql,
                               "CASE WHEN o.%1$s IS NULL"
                               " THEN p.column_values[array_position(p.column_names, %2$s)]"
                               " WHEN num_nonnulls(o.%3$s) = 1 THEN format('%%s', o.%3$s) END, ",
                               id->sql_name, name, outbox_column(outbox, i)->sql_name);
    }
    g_string_append_printf(
        sql,
        "u.place, p.number, p.commit_lsn FROM unnest($1::bigint[]) WITH ORDINALITY"
        " u (number, place) JOIN walpost.parked p ON p.number = u.number"
        " LEFT JOIN %s o ON o.%s = p.event_id::%s ORDER BY u.place",
        outbox->table->sql_name, id->sql_name, id->sql_type);
    return g_string_free(sql, FALSE);
}

/* The checkpoint then parks the refused ones again: over their old entry, if they have an id. */
static bool unpark(void *outbox, struct db *db, const struct checkpoint *batch, struct error *err)
{
    g_autoptr(GString) numbers = g_string_new("{}");
    for (size_t i = 0; i < batch->count; i++) {
        const struct pending_event *pending = batch->events[i];
        if (!pending->refusal || !pending->row[((struct outbox *)outbox)->layout.id].data)
            sql_array_add(numbers, slice_of(number_text(pending->tag).text));
    }
    return db_exec(db, err, "DELETE FROM walpost.parked WHERE number = ANY ($1)", numbers->str);
}

bool parked_retry(const struct config *config, char *const *ids, struct parked_outcome *outcome,
                  struct error *err)
{
    GUARD(session_close) struct session *session = session_open(config, err);
    if (!session || !session_load(session, err))
        return false;
    g_autofree char *chunks = chunks_of_parked(session->state.name, ids);
    g_autofree char *rows = rows_query(session->outbox);
    struct table_plan table = {session->outbox, "retry",        chunks, rows, {0},
                               unpark,          session->outbox};
    GUARD(source_close) struct source *source = source_table_open(&table, db_until_stop, NULL, err);
    if (!source)
        return false;
    struct publisher_plan plan = {session->outbox,
                                  {session->db, session->outbox, session->state.name}};
    GUARD(publisher_free) struct publisher *publisher = publisher_new(&plan, err);
    if (!publisher || !publisher_run(publisher, source, err))
        return false;
    struct publish_counts counts = publisher_counts(publisher);
    *outcome = (struct parked_outcome){counts.published, counts.refused};
    return true;
}

bool parked_discard(struct db *db, const struct config *config, const char *condition,
                    int64_t *count, struct error *err)
{
    g_autofree char *sql =
        g_strdup_printf("WITH gone AS (DELETE FROM walpost.parked WHERE %s RETURNING event_id)"
                        " SELECT count(*), array_agg(event_id) FROM gone",
                        condition);
    g_autoptr(PGresult) gone = db_query(db, err, sql);
    if (!gone)
        return false;
    *count += db_number(gone, 0, 0);
    if (db_number(gone, 0, 0) == 0 || config->outbox.status_failed)
        return true;
    GUARD(outbox_free) struct outbox *outbox = outbox_load(db, config, err);
    g_autoptr(GString) ids = g_string_new(db_text(gone, 0, 1));
    return outbox &&
           db_exec(db, err,
                   "INSERT INTO walpost.discarded SELECT $1, id FROM unnest($2::text[]) AS id"
                   " WHERE id IS NOT NULL ON CONFLICT DO NOTHING",
                   outbox->table->sql_name, ids->str) &&
           outbox_settle_sent(db, outbox, ids, err);
}
