#include "publish/checkpoint.h"

#include "db/sql.h"

/* The stream sends a commit as soon as it is flushed, which can be long before other sessions see
 * it. Marking would then match no row, as if it had been deleted. */
static bool check_visible(struct db *db, const struct checkpoint *batch, struct error *err)
{
    g_autoptr(PGresult) snapshot = db_query(db, err, "SELECT pg_current_snapshot()");
    if (!snapshot)
        return false;
    /* It reads xmin:xmax:running,running. The stream's ids have no epoch. */
    g_auto(GStrv) numbers = g_strsplit_set(db_text(snapshot, 0, 0), ":,", -1);
    for (size_t at = 1; numbers[at] && *numbers[at]; at++) {
        uint32_t limit = (uint32_t)g_ascii_strtoull(numbers[at], NULL, 10);
        for (size_t i = 0; i < batch->count; i++) {
            uint32_t xid = batch->events[i]->origin.xid;
            if (xid && (at == 1 ? (int32_t)(xid - limit) >= 0 : xid == limit)) {
                error_set(err, ERROR_TRANSIENT, "transaction %u has not finished committing", xid);
                g_strlcpy(err->sqlstate, "55P03", sizeof err->sqlstate);
                return FAIL_HINT(err, "it may be waiting for a synchronous standby");
            }
        }
    }
    return true;
}

static bool park(const struct checkpoint_target *target, const struct pending_event *pending,
                 struct error *err)
{
    const struct outbox *outbox = target->outbox;
    g_autoptr(GString) names = g_string_new("{}");
    g_autoptr(GString) values = g_string_new("{}");
    for (int i = 0; i < outbox->table->column_count; i++) {
        sql_array_add(names, slice_of(outbox_column(outbox, i)->name));
        sql_array_add(values, pending->row[i]);
    }
    const char *type = outbox->layout.type < 0 ? NULL : pending->row[outbox->layout.type].data;
    struct lsn_text lsn = lsn_text(pending->origin.commit_lsn);
    return db_exec(target->db, err,
                   "INSERT INTO walpost.parked (slot, event_id, topic, type, reason, column_names,"
                   " column_values, commit_lsn) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)"
                   " ON CONFLICT (slot, event_id) DO UPDATE SET topic = $3, type = $4, reason = $5,"
                   " column_names = $6, column_values = $7",
                   target->slot, pending->row[outbox->layout.id].data, pending->topic, type,
                   pending->refusal, names->str, values->str,
                   pending->origin.commit_lsn ? lsn.text : NULL) ||
           FAIL_PREFIX(err, "could not park an event");
}

static bool settle_rows(const struct checkpoint_target *target, const struct checkpoint *batch,
                        struct error *err)
{
    const struct outbox *outbox = target->outbox;
    /* With handlers, a row is marked when its handler has run. */
    bool marks = outbox->after_publish != AFTER_KEEP && outbox->config->relay.sink == SINK_KAFKA;
    g_autoptr(GString) sent = g_string_new("{}");
    g_autoptr(GString) failed = g_string_new("{}");
    bool changes = false;
    for (size_t i = 0; i < batch->count; i++) {
        const struct pending_event *pending = batch->events[i];
        if (pending->refusal && !park(target, pending, err))
            return false;
        if (pending->refusal || marks) {
            sql_array_add(pending->refusal ? failed : sent, pending->row[outbox->layout.id]);
            changes = true;
        }
    }
    return !changes || (check_visible(target->db, batch, err) &&
                        outbox_settle_sent(target->db, outbox, sent, err) &&
                        outbox_settle_failed(target->db, outbox, failed, err));
}

bool checkpoint_write(const struct checkpoint_target *target, struct source *source,
                      const struct checkpoint *batch, struct error *err)
{
    struct db *db = target->db;
    /* Giving up early frees the rows already marked, and loses any deadlock to the application. */
    db->lock_timeout_ms = 200;
    if (db_begin(db, err) && source->record(source, db, batch, err) &&
        settle_rows(target, batch, err) && db_commit(db, err))
        return true;
    db_rollback(db);
    return false;
}
