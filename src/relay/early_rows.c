#include "relay/early_rows.h"

#include "base/text.h"
#include "db/sql.h"
#include "outbox/row_store.h"
#include "relay/backlog.h"

/* How many ids are kept in memory for the stream to leave out. Any others may be sent twice. */
#define MOST_PUBLISHED "100000"

static bool list_noted(struct db *db, const char *slot, const struct outboxes *outboxes,
                       const struct outbox *outbox, const char *condition, struct error *err)
{
    g_autofree char *ids = g_strdup_printf(
        "ARRAY(SELECT id FROM walpost.early_row WHERE slot = '%s' AND table_oid = %u)", slot,
        outbox->table->oid);
    g_autofree char *is_noted = row_store_id_in(outbox, ids);
    g_autofree char *both = g_strdup_printf("%s AND %s", is_noted, condition);
    int64_t listed = 0;
    return backlog_list(db, slot, outboxes, outbox, both, &listed, err);
}

bool early_rows_note(struct db *db, const char *slot, const struct outboxes *outboxes,
                     const struct outbox *outbox, enum backfill rows, bool go_first,
                     struct error *err)
{
    const struct row_store *store = outbox->rows;
    g_autofree char *condition = backlog_condition(outbox, slot, rows);
    /* The LSN is read after the statement's snapshot is taken, so it lies past those rows' commits.
     */
    g_autofree char *sql = g_strdup_printf(
        "WITH noted AS (INSERT INTO walpost.early_row SELECT $1, $2, %1$s FROM %2$s o"
        " WHERE %3$s AND %4$s AND %1$s IS NOT NULL ON CONFLICT DO NOTHING RETURNING 1)"
        " UPDATE walpost.relay_table SET early_until = pg_current_wal_insert_lsn(), early_first = "
        "$3"
        " WHERE slot = $1 AND table_oid = $2 AND EXISTS (SELECT FROM noted) RETURNING 1",
        store->id, outbox->name, condition, store->is_event);
    g_autoptr(PGresult) noted = db_query(db, err, sql, slot, number_text(outbox->table->oid).text,
                                         go_first ? "true" : "false");
    if (!noted)
        return FAIL_PREFIX(err, "could not list the rows of %s", outbox->name);
    if (!go_first || PQntuples(noted) == 0)
        return true;
    return list_noted(db, slot, outboxes, outbox, "true", err);
}

bool early_rows_keep_only(struct db *db, const char *slot, const char *tables, struct error *err)
{
    return db_exec(db, err,
                   "DELETE FROM walpost.early_row WHERE slot = $1"
                   " AND table_oid NOT IN (SELECT unnest($2::oid[]))",
                   slot, tables);
}

static bool finish_passed(struct db *db, const char *slot, const struct outboxes *outboxes,
                          lsn_t done_lsn, struct error *err)
{
    g_autoptr(PGresult) unshown =
        db_query(db, err,
                 "SELECT table_oid FROM walpost.relay_table t WHERE slot = $1 AND early_until <= $2"
                 " AND NOT early_first AND EXISTS (SELECT FROM walpost.early_row e"
                 " WHERE (e.slot, e.table_oid) = (t.slot, t.table_oid)) ORDER BY outbox",
                 slot, lsn_text(done_lsn).text);
    if (!unshown)
        return false;
    for (int row = 0; row < PQntuples(unshown); row++) {
        const struct outbox *outbox = outboxes_by_oid(outboxes, (Oid)db_number(unshown, row, 0));
        g_autofree char *is_pending =
            outbox ? backlog_condition(outbox, slot, BACKFILL_PENDING) : NULL;
        if (outbox && !list_noted(db, slot, outboxes, outbox, is_pending, err))
            return false;
    }
    return db_exec(db, err,
                   "WITH passed AS (UPDATE walpost.relay_table SET early_until = NULL"
                   " WHERE slot = $1 AND early_until <= $2 RETURNING table_oid)"
                   " DELETE FROM walpost.early_row WHERE slot = $1 AND table_oid IN (TABLE passed)",
                   slot, lsn_text(done_lsn).text);
}

static bool read_published(struct early_rows *self, struct db *db, const char *slot,
                           struct error *err)
{
    g_autoptr(PGresult) keys =
        db_query(db, err,
                 "SELECT table_oid || ' ' || id FROM walpost.early_row"
                 " JOIN walpost.relay_table USING (slot, table_oid) WHERE slot = $1 AND early_first"
                 " LIMIT " MOST_PUBLISHED,
                 slot);
    if (!keys)
        return false;
    self->published = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int row = 0; row < PQntuples(keys); row++)
        g_hash_table_add(self->published, g_strdup(db_text(keys, row, 0)));
    return true;
}

bool early_rows_update(struct early_rows *self, struct db *db, const char *slot,
                       const struct outboxes *outboxes, lsn_t done_lsn, struct error *err)
{
    early_rows_clear(self);
    if (!finish_passed(db, slot, outboxes, done_lsn, err))
        return false;
    g_autoptr(PGresult) left =
        db_query(db, err,
                 "SELECT table_oid, early_until, early_first FROM walpost.relay_table"
                 " WHERE slot = $1 AND early_until IS NOT NULL ORDER BY early_until",
                 slot);
    if (!left)
        return false;
    bool some_went_first = false;
    self->joined = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (int row = 0; row < PQntuples(left); row++) {
        self->next_lsn = db_lsn(left, 0, 1);
        self->last_lsn = db_lsn(left, row, 1);
        self->awaits_stream |= !db_bool(left, row, 2);
        some_went_first |= db_bool(left, row, 2);
        g_hash_table_insert(self->joined, GUINT_TO_POINTER(db_number(left, row, 0)),
                            g_memdup2(&self->last_lsn, sizeof self->last_lsn));
    }
    return some_went_first ? read_published(self, db, slot, err) : true;
}

void early_rows_clear(struct early_rows *self)
{
    g_clear_pointer(&self->joined, g_hash_table_unref);
    g_clear_pointer(&self->published, g_hash_table_unref);
    *self = (struct early_rows){0};
}

bool early_rows_cover(const struct early_rows *self, const struct outbox *outbox, lsn_t commit_lsn)
{
    const lsn_t *until =
        self->joined ? g_hash_table_lookup(self->joined, GUINT_TO_POINTER(outbox->table->oid))
                     : NULL;
    return until && commit_lsn < *until;
}

bool early_rows_went_first(const struct early_rows *self, const struct event *event)
{
    if (!self->published || !event->origin.commit_lsn ||
        !early_rows_cover(self, event->outbox, event->origin.commit_lsn))
        return false;
    g_autofree char *key =
        g_strdup_printf("%u %.*s", event->outbox->table->oid, SLICE_ARGS(event->id));
    return g_hash_table_contains(self->published, key);
}

bool early_rows_cross_off(const struct early_rows *self, struct db *db, const char *slot,
                          const struct checkpoint *batch, struct error *err)
{
    if (!self->awaits_stream || batch->count == 0)
        return true;
    g_autoptr(GString) tables = g_string_new("{}");
    g_autoptr(GString) ids = g_string_new("{}");
    for (size_t i = 0; i < batch->count; i++) {
        sql_array_add(tables, slice_of(number_text(batch->events[i]->outbox->table->oid).text));
        sql_array_add(ids, batch->events[i]->id);
    }
    return db_exec(
        db, err,
        "DELETE FROM walpost.early_row e USING unnest($2::oid[], $3::text[]) s (table_oid, id),"
        " walpost.relay_table t WHERE (e.slot, e.table_oid, e.id) = ($1, s.table_oid, s.id)"
        " AND (t.slot, t.table_oid) = ($1, s.table_oid) AND NOT t.early_first",
        slot, tables->str, ids->str);
}
