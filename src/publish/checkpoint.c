#include "publish/checkpoint.h"

#include "base/log.h"
#include "base/text.h"
#include "due/waiting.h"
#include "parked/parked.h"
#include "publish/marks.h"
#include "replication/snapshot.h"

/* The stream sends a commit as soon as it is flushed, which can be long before other sessions see
 * it. Marking would then match no row, as if it had been deleted. */
static bool check_visible(struct db *db, const struct checkpoint *batch, struct error *err)
{
    g_autoptr(PGresult) text = db_query(db, err, "SELECT pg_current_snapshot()");
    if (!text)
        return false;
    g_autofree struct snapshot *snapshot = snapshot_parse(db_text(text, 0, 0));
    for (size_t i = 0; i < batch->count; i++) {
        uint32_t xid = batch->events[i]->origin.xid;
        if (xid && !snapshot_sees(snapshot, xid)) {
            error_set(err, ERROR_TRANSIENT, "transaction %u has not finished committing", xid);
            g_strlcpy(err->sqlstate, "55P03", sizeof err->sqlstate);
            return FAIL_HINT(err, "it may be waiting for a synchronous standby");
        }
    }
    return true;
}

static bool park(const struct checkpoint_target *target, const struct checkpoint *batch,
                 struct error *err)
{
    g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct parked_event));
    for (size_t i = 0; i < batch->count; i++) {
        const struct pending_event *pending = batch->events[i];
        const struct refusal *refusal = pending->refusal;
        if (!refusal)
            continue;
        struct parked_event event = {
            .outbox = pending->outbox,
            .row = pending->row,
            .id = pending->id.data,
            .topic = refusal->topic,
            .type = refusal->type,
            .key = refusal->key,
            .reason = refusal->reason,
            .commit_lsn = pending->origin.commit_lsn,
        };
        g_array_append_val(events, event);
    }
    return parked_add(target->db, target->slot, (void *)events->data, events->len, err);
}

/* Returns an array of struct waiting_row. */
static GArray *gather_waiting(const struct checkpoint *batch)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct waiting_row));
    for (size_t i = 0; i < batch->count; i++) {
        const struct pending_event *pending = batch->events[i];
        struct waiting_row row = {pending->outbox, pending->id, pending->due_us};
        if (pending->due_us)
            g_array_append_val(rows, row);
    }
    return rows;
}

static bool count_published(const struct checkpoint_target *target, const struct checkpoint *batch,
                            struct error *err)
{
    int64_t published = 0;
    for (size_t i = 0; i < batch->count; i++)
        published += !batch->events[i]->refusal && !batch->events[i]->due_us;
    if (published == 0)
        return true;
    return db_exec(target->db, err,
                   "UPDATE walpost.relay SET published = published + $2 WHERE slot = $1",
                   target->slot, number_text(published).text);
}

/* All but the marks and the commit. */
static bool begin(const struct checkpoint_target *target, struct source *source,
                  const struct checkpoint *batch, const GPtrArray *marks, bool *is_stale,
                  struct error *err)
{
    struct db *db = target->db;
    /* Giving up early frees the rows already marked, and loses any deadlock to the application. */
    db->lock_timeout_ms = 200;
    if (!db_begin(db, err) || !source->record(source, db, batch, err))
        return false;
    /* Only the relay has a check, and its record() has locked the row already. */
    if (target->check && (!target->check(target->context, db, is_stale, err) ||
                          !count_published(target, batch, err)))
        return false;
    g_autoptr(GArray) waiting = gather_waiting(batch);
    if (marks->len + waiting->len > 0 && !check_visible(db, batch, err))
        return false;
    if (waiting->len > 0 &&
        !waiting_add(db, target->slot, (void *)waiting->data, waiting->len, err))
        return false;
    return park(target, batch, err);
}

bool checkpoint_was_blocked(const struct error *err)
{
    return strcmp(err->sqlstate, "55P03") == 0 || g_str_has_prefix(err->sqlstate, "40");
}

bool checkpoint_write(const struct checkpoint_target *target, struct source *source,
                      const struct checkpoint *batch, bool *is_stale, struct error *err)
{
    struct db *db = target->db;
    g_autoptr(GPtrArray) marks = marks_gather(batch);
    /* At most two turns: the second defers the marks that failed in the first. */
    while (begin(target, source, batch, marks, is_stale, err)) {
        bool ok =
            *is_stale ? marks_defer(db, target->slot, marks, err) : marks_apply(db, marks, err);
        if (ok && db_commit(db, err))
            return true;
        if (!db_rollback(db) || !target->check || *is_stale || marks->len == 0 ||
            checkpoint_was_blocked(err))
            return false;
        log_warning("%s; reading the tables anew, to try once more", err->text);
        *is_stale = true;
    }
    db_rollback(db);
    return false;
}
