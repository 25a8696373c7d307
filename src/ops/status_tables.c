#include "ops/status_tables.h"

#include "base/text.h"
#include "db/sql.h"
#include "due/waiting.h"
#include "ops/lock.h"
#include "outbox/row_store.h"
#include "parked/parked.h"

/* Each table and index that a transaction has read takes a place in the server's table of locks. */
enum {
    TABLES_IN_TRANSACTION = 50
};

/* Gives each table that cannot be counted the reason. */
static bool find_obstacles(struct db *db, const struct outboxes *outboxes, const char **reasons,
                           struct relay_status *status, struct error *err)
{
    g_autoptr(GString) oids = g_string_new("{}");
    for (size_t i = 0; i < outboxes->count; i++)
        sql_array_add(oids, slice_of(number_text(outboxes->items[i]->table->oid).text));
    if (!tables_require_visible(db, oids->str, &status->trouble)) {
        if (*status->trouble.sqlstate || status->trouble.kind != ERROR_OPERATOR) {
            *err = status->trouble;
            return false;
        }
        status->hidden = true;
    }
    for (size_t i = 0; status->hidden && i < outboxes->count; i++) {
        if (!table_require_visible(db, outboxes->items[i]->table, err))
            reasons[i] = "row-level security may hide its rows";
    }
    if (!outboxes->is_many)
        return true;
    g_autoptr(PGresult) locked = lock_list(db, err);
    if (!locked)
        return false;
    for (int row = 0; row < PQntuples(locked); row++) {
        const struct outbox *outbox = outboxes_by_oid(outboxes, (Oid)db_number(locked, row, 0));
        if (outbox)
            reasons[outbox->index] = "another session has it locked";
    }
    return true;
}

static void add_count(struct row_count *total, struct row_count part)
{
    total->count += part.count;
    total->known &= part.known;
    total->exact &= part.exact;
}

static bool count_table(struct db *db, const struct outbox *outbox, struct row_count *pending,
                        struct error *err)
{
    if (!outbox_knows_pending(outbox))
        return true;
    const char *is_pending = outbox->rows->is_pending;
    if (outbox_is_appended(outbox)) {
        is_pending = outbox->is_ahead_of_relay;
        /* A BRIN index has no other kind of scan. */
        if (!db_exec(db, err, "SET LOCAL enable_bitmapscan = on"))
            return false;
    }
    g_autofree char *waits = waiting_condition(outbox);
    g_autofree char *condition = g_strdup_printf("%s AND NOT %s", is_pending, waits);
    g_autofree char *from = g_strconcat(outbox->name, " o", NULL);
    return row_count_read(db, from, condition, pending, err);
}

/* One of many tables may have been dropped or locked a moment ago, or lack a grant. */
static bool count_pending(struct db *db, const struct outboxes *outboxes, const char **reasons,
                          struct row_count *pending, struct error *err)
{
    for (size_t i = 0; i < outboxes->count;) {
        if (!row_count_begin(db, err))
            return false;
        bool ok = true;
        for (size_t end = MIN(i + TABLES_IN_TRANSACTION, outboxes->count); ok && i < end; i++)
            ok = reasons[i] || count_table(db, outboxes->items[i], &pending[i], err);
        if (!db_rollback(db))
            return ok ? FAIL(err, ERROR_TRANSIENT, "PostgreSQL has stopped answering") : false;
        if (!ok && !outboxes->is_many)
            return false;
        if (!ok)
            reasons[i - 1] = g_str_equal(err->sqlstate, "42501") ? "this role may not read it"
                                                                 : "it could not be read";
    }
    return true;
}

static const char *why_uncounted(const struct outbox *outbox, const char *obstacle)
{
    if (obstacle)
        return "a table cannot be read in full";
    if (!outbox_knows_pending(outbox))
        return "published rows are not marked";
    return "no index finds them, and status never reads a whole table";
}

static void add_table(GArray *tables, const char *name, struct row_count pending,
                      const char *trouble)
{
    struct table_status table = {g_strdup(name), pending, .trouble = g_strdup(trouble)};
    g_array_append_val(tables, table);
}

/* `tables` starts with the outboxes, in their order. */
static bool count_dead(struct db *db, const struct outboxes *outboxes, const char *slot,
                       GArray *tables, struct error *err)
{
    g_autofree char *parked = parked_query(slot);
    g_autofree char *sql = g_strdup_printf(
        "SELECT outbox, count(*) FROM (%s) parked WHERE outbox IS NOT NULL GROUP BY 1 ORDER BY 1",
        parked);
    g_autoptr(PGresult) dead = db_query(db, err, sql);
    if (!dead)
        return false;
    for (int row = 0; row < PQntuples(dead); row++) {
        const struct outbox *outbox = outboxes_by_name(outboxes, db_text(dead, row, 0));
        bool are_messages = g_str_has_prefix(db_text(dead, row, 0), "walpost.");
        if (!outbox)
            add_table(tables, db_text(dead, row, 0), (struct row_count){0},
                      are_messages ? NULL : "it is not relayed any more");
        g_array_index(tables, struct table_status, outbox ? outbox->index : tables->len - 1).dead =
            db_number(dead, row, 1);
    }
    return true;
}

bool status_count_tables(struct db *db, const struct outboxes *outboxes,
                         struct relay_status *status, GArray *tables, struct error *err)
{
    g_autofree const char **reasons = g_new0(const char *, outboxes->count + 1);
    g_autofree struct row_count *pending = g_new0(struct row_count, outboxes->count + 1);
    if (!find_obstacles(db, outboxes, reasons, status, err) ||
        !count_pending(db, outboxes, reasons, pending, err))
        return false;
    status->pending = (struct row_count){.known = true, .exact = true};
    for (size_t i = 0; i < outboxes->count; i++) {
        add_count(&status->pending, pending[i]);
        if (!pending[i].known)
            status->why_uncounted = why_uncounted(outboxes->items[i], reasons[i]);
    }
    if (outboxes->config->outbox.layout == LAYOUT_MESSAGES) {
        status->pending.known = false;
        status->why_uncounted = "messages wait in the WAL, as the lag shows";
    }
    if (!tables)
        return true;
    for (size_t i = 0; i < outboxes->count; i++)
        add_table(tables, outboxes->items[i]->name, pending[i], reasons[i]);
    for (guint i = 0; i < outboxes->left_out->len; i++) {
        const struct left_out *table = outboxes->left_out->pdata[i];
        add_table(tables, table->name, (struct row_count){0}, table->text);
    }
    return count_dead(db, outboxes, status->state.name, tables, err);
}
