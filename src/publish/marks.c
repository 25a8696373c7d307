#include "publish/marks.h"

#include "base/log.h"
#include "base/text.h"
#include "db/sql.h"
#include "outbox/row_store.h"

static void marks_free(void *pointer)
{
    struct marks *marks = pointer;
    g_string_free(marks->sent, TRUE);
    g_string_free(marks->failed, TRUE);
    g_free(marks);
}

static bool has_mark(const struct pending_event *pending)
{
    const struct outbox *outbox = pending->outbox;
    if (!outbox->rows || pending->due_us || pending->leaves_row)
        return false;
    return pending->refusal ||
           (outbox->rows->wants_sent_ids && sink_kind_of(outbox->config)->marks_rows);
}

GPtrArray *marks_gather(const struct checkpoint *batch)
{
    GPtrArray *all = g_ptr_array_new_with_free_func(marks_free);
    g_autoptr(GPtrArray) by_index = g_ptr_array_new();
    for (size_t i = 0; i < batch->count; i++) {
        const struct pending_event *pending = batch->events[i];
        if (!has_mark(pending))
            continue;
        size_t index = pending->outbox->index;
        if (index >= by_index->len)
            g_ptr_array_set_size(by_index, (int)index + 1);
        if (!by_index->pdata[index]) {
            struct marks *marks = g_new(struct marks, 1);
            *marks = (struct marks){pending->outbox, g_string_new("{}"), g_string_new("{}")};
            g_ptr_array_add(all, by_index->pdata[index] = marks);
        }
        struct marks *marks = by_index->pdata[index];
        sql_array_add(pending->refusal ? marks->failed : marks->sent, pending->id);
    }
    return all;
}

/* With a `script`, the statement is only added to it where that is enough. */
static bool mark(struct db *db, GString *script, const struct outbox *outbox, enum mark mark,
                 const GString *ids, struct error *err)
{
    if (script && row_store_append_mark(script, outbox, mark, ids->str))
        return true;
    return row_store_mark(db, outbox, mark, ids->str, err);
}

bool marks_apply(struct db *db, const GPtrArray *all, struct error *err)
{
    g_autoptr(GString) script = all->len > 1 ? g_string_new(NULL) : NULL;
    for (guint i = 0; i < all->len; i++) {
        const struct marks *marks = all->pdata[i];
        if (!mark(db, script, marks->outbox, MARK_SENT, marks->sent, err) ||
            !mark(db, script, marks->outbox, MARK_FAILED, marks->failed, err))
            return false;
    }
    if (!script || script->len == 0)
        return true;
    g_autoptr(GString) settings = g_string_new(NULL);
    db_append_application_settings(db, settings);
    g_string_prepend(script, settings->str);
    if (!db_exec(db, err, script->str))
        return FAIL_PREFIX(err, "could not mark rows");
    return true;
}

static char *id_columns(const struct outbox *outbox)
{
    GString *numbers = g_string_new(NULL);
    for (int i = 0; i < outbox->layout.id_count; i++)
        g_string_append_printf(numbers, "%s%d", i ? " " : "",
                               outbox_column(outbox, outbox->layout.ids[i])->number);
    return g_string_free(numbers, FALSE);
}

bool marks_defer(struct db *db, const char *slot, const GPtrArray *all, struct error *err)
{
    for (guint i = 0; i < all->len; i++) {
        const struct marks *marks = all->pdata[i];
        g_autofree char *columns = id_columns(marks->outbox);
        if (!db_exec(db, err,
                     "INSERT INTO walpost.unmarked (slot, table_oid, id_columns, sent, failed)"
                     " VALUES ($1, $2, $3, $4, $5)",
                     slot, number_text(marks->outbox->table->oid).text, columns, marks->sent->str,
                     marks->failed->str))
            return false;
    }
    return true;
}

static bool apply_one(struct db *db, const struct outbox *outbox, const char *number,
                      struct error *err)
{
    if (!db_begin(db, err))
        return false;
    g_autoptr(PGresult) ids = db_query(
        db, err, "DELETE FROM walpost.unmarked WHERE number = $1 RETURNING sent, failed", number);
    if (!ids)
        return false;
    if (PQntuples(ids) > 0 && (!row_store_mark(db, outbox, MARK_SENT, db_text(ids, 0, 0), err) ||
                               !row_store_mark(db, outbox, MARK_FAILED, db_text(ids, 0, 1), err)))
        return false;
    return db_commit(db, err);
}

static PGresult *list_deferred(struct db *db, const char *slot, struct error *err)
{
    return db_query(db, err,
                    "SELECT number, table_oid, id_columns FROM walpost.unmarked WHERE slot = $1"
                    " ORDER BY number",
                    slot);
}

/* The outbox of that row of the list, if it is there and its ids are as `outdated` says. */
static const struct outbox *outbox_of(const struct outboxes *outboxes, const PGresult *deferred,
                                      int row, bool outdated)
{
    const struct outbox *outbox = outboxes_by_oid(outboxes, (Oid)db_number(deferred, row, 1));
    g_autofree char *columns = outbox ? id_columns(outbox) : NULL;
    return outbox && (strcmp(columns, db_text(deferred, row, 2)) != 0) == outdated ? outbox : NULL;
}

bool marks_apply_deferred(struct db *db, const char *slot, const struct outboxes *outboxes,
                          struct error *err)
{
    g_autoptr(PGresult) deferred = list_deferred(db, slot, err);
    if (!deferred)
        return false;
    for (int row = 0; row < PQntuples(deferred); row++) {
        const struct outbox *outbox = outbox_of(outboxes, deferred, row, false);
        if (outbox && !apply_one(db, outbox, db_text(deferred, row, 0), err)) {
            db_rollback(db);
            return FAIL_PREFIX(err,
                               "nothing more is published until the last events' rows are marked");
        }
    }
    return true;
}

bool marks_take_outdated(struct db *db, const char *slot, const struct outboxes *outboxes,
                         GHashTable *tables, struct error *err)
{
    g_autoptr(PGresult) deferred = list_deferred(db, slot, err);
    if (!deferred)
        return false;
    for (int row = 0; row < PQntuples(deferred); row++) {
        const struct outbox *outbox = outbox_of(outboxes, deferred, row, true);
        if (!outbox || !g_hash_table_add(tables, GUINT_TO_POINTER(outbox->table->oid)))
            continue;
        log_warning("outbox.id_column was changed while rows of %s could not be marked, so its "
                    "pending rows are published under their new ids",
                    outbox->name);
        if (!marks_forget(db, slot, outbox->table->oid, err))
            return false;
    }
    return true;
}

bool marks_forget(struct db *db, const char *slot, Oid table, struct error *err)
{
    return db_exec(db, err, "DELETE FROM walpost.unmarked WHERE slot = $1 AND table_oid = $2", slot,
                   number_text(table).text);
}
