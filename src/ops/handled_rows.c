#include "ops/handled_rows.h"

#include "base/progress.h"
#include "db/sql.h"
#include "inbox/store/events.h"
#include "inbox/store/store.h"
#include "ops/rows.h"
#include "outbox/names.h"
#include "outbox/row_store.h"
#include "parked/parked.h"

enum {
    BATCH_EVENTS = 100
};

static bool has_rows(const struct inbox *inbox, const struct outboxes *outboxes)
{
    return outboxes && sink_kind_of(inbox->config)->runs_handlers;
}

/* A table can give an event's id to a new row. That one is then sent or parked, or was made after
 * the event died. `ids` and `times` are arrays of the events' ids and of when they died. */
static char *own_rows_condition(struct db *db, const struct outbox *outbox, const char *ids,
                                const char *times)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *id_array = sql_literal(ids);
    g_autofree char *time_array = sql_literal(times);
    g_autofree char *has_id = row_store_id_is(outbox, "given.id");
    g_autofree char *is_parked =
        parked_holds_row(names_resolve(outbox->config, db->database).slot, outbox);
    return g_strdup_printf(
        "EXISTS (SELECT FROM unnest(%s::text[], %s::timestamptz[]) given (id, died) WHERE %s"
        " AND (%s > given.died) IS NOT TRUE) AND %s AND %s IS NOT TRUE AND NOT %s",
        id_array, time_array, has_id, rows->time ? rows->time : "NULL", rows->is_event,
        rows->is_sent, is_parked);
}

/* The columns of the query in handled_rows_correct(). */
enum {
    SOURCE,
    EVENT_ID,
    DIED,
    TOKEN,
    TYPE,
    KEY,
    PAYLOAD_MD5,
};

struct correction {
    const char *token;
    char *type, *key, *payload;
};

static void correction_clear(void *pointer)
{
    struct correction *correction = pointer;
    g_free(correction->type);
    g_free(correction->key);
    g_free(correction->payload);
}

/* Events of one outbox, from `first` up to `end`. */
struct comparison {
    const PGresult *events;
    int first, end;
    GArray *corrections;
};

static char *text_of(struct slice text)
{
    return text.data ? g_strndup(text.data, text.size) : NULL;
}

static void compare_row(void *context, const struct audited_row *row)
{
    struct comparison *comparison = context;
    const PGresult *events = comparison->events;
    const struct event *event = &row->event;
    int at = comparison->first;
    while (at < comparison->end && !slice_equal(db_slice(events, at, EVENT_ID), event->id))
        at++;
    if (at == comparison->end)
        return;
    struct slice payload = event->payload.data ? event->payload : slice_of("");
    struct slice type = event->type.data ? event->type : slice_of("");
    if (!row->encodes || !g_utf8_validate_len(payload.data, payload.size, NULL)) {
        log_warning("the row of event %s in %s is no valid event now, so it is retried as it was",
                    db_text(events, at, TOKEN), row->outbox->name);
        return;
    }
    g_autofree char *md5 =
        g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)payload.data, payload.size);
    if (!g_strcmp0(md5, db_text(events, at, PAYLOAD_MD5)) &&
        slice_equal(type, db_slice(events, at, TYPE)) &&
        slice_equal(event->key, db_slice(events, at, KEY)))
        return;
    struct correction correction = {db_text(events, at, TOKEN), text_of(type), text_of(event->key),
                                    text_of(payload)};
    g_array_append_val(comparison->corrections, correction);
}

static bool correct_batch(struct db *db, const struct inbox *inbox, const struct outbox *outbox,
                          struct comparison *comparison, struct error *err)
{
    g_autoptr(GString) ids = g_string_new("{}");
    g_autoptr(GString) times = g_string_new("{}");
    for (int at = comparison->first; at < comparison->end; at++) {
        sql_array_add(ids, db_slice(comparison->events, at, EVENT_ID));
        sql_array_add(times, db_slice(comparison->events, at, DIED));
    }
    g_autofree char *condition = own_rows_condition(db, outbox, ids->str, times->str);
    g_array_set_size(comparison->corrections, 0);
    if (!table_require_visible(db, outbox->table, err) ||
        !rows_read_where(db, outbox, condition, compare_row, comparison, err) || !db_begin(db, err))
        return false;
    for (guint i = 0; i < comparison->corrections->len; i++) {
        const struct correction *new =
            &g_array_index(comparison->corrections, struct correction, i);
        const char *payload = *new->payload || !store_holds_json(inbox) ? new->payload : "null";
        if (!inbox_correct(db, inbox, new->token, new->type, new->key, payload, err))
            return false;
    }
    return db_commit(db, err);
}

bool handled_rows_correct(struct db *db, const struct inbox *inbox, const struct outboxes *outboxes,
                          const char *condition, struct error *err)
{
    if (!has_rows(inbox, outboxes))
        return true;
    g_autofree char *from = inbox_events(inbox);
    /* Of several events with one id, only the latest can still have its row. */
    g_autofree char *sql = g_strdup_printf(
        "SELECT DISTINCT ON (source, event_id) source, event_id, dead_at, token, type, key,"
        " md5(convert_to(payload, 'UTF8')) FROM %s WHERE kafka_offset IS NULL AND event_id IS NOT "
        "NULL"
        " AND source IS NOT NULL AND %s ORDER BY source, event_id, sequence DESC",
        from, condition);
    g_autoptr(PGresult) events = db_query(db, err, sql);
    if (!events)
        return false;
    g_autoptr(GArray) corrections = g_array_new(FALSE, FALSE, sizeof(struct correction));
    g_array_set_clear_func(corrections, correction_clear);
    struct progress progress = {.what = "retry, rows read", .total = PQntuples(events)};
    struct comparison batch = {events, .corrections = corrections};
    bool ok = true;
    for (; ok && batch.first < PQntuples(events); batch.first = batch.end) {
        const char *source = db_text(events, batch.first, SOURCE);
        while (batch.end < MIN(PQntuples(events), batch.first + BATCH_EVENTS) &&
               g_str_equal(source, db_text(events, batch.end, SOURCE)))
            batch.end++;
        const struct outbox *outbox = outboxes_by_source(outboxes, source);
        ok = !outbox || correct_batch(db, inbox, outbox, &batch, err);
        progress_show(&progress, batch.end);
    }
    progress_end(&progress);
    return ok;
}

static bool give_up_rows(struct db *db, const struct outbox *outbox, const char *ids,
                         const char *times, struct error *err)
{
    if (!table_require_visible(db, outbox->table, err))
        return false;
    g_autofree char *is_own = own_rows_condition(db, outbox, ids, times);
    g_autofree char *sql =
        g_strdup_printf("SELECT coalesce(array_agg(%s), '{}') FROM %s o WHERE %s AND %s",
                        outbox->rows->id, outbox->name, outbox->rows->is_pending, is_own);
    g_autoptr(PGresult) pending = db_query(db, err, sql);
    if (!pending)
        return false;
    enum mark mark = outbox->config->outbox.status_failed ? MARK_FAILED : MARK_SENT;
    return row_store_mark(db, outbox, mark, db_text(pending, 0, 0), err) &&
           db_use_own_path(db, err);
}

bool handled_rows_discard(struct db *db, const struct inbox *inbox, const struct outboxes *outboxes,
                          const char *condition, int64_t *count, struct error *err)
{
    if (!has_rows(inbox, outboxes))
        return inbox_discard(db, inbox, condition, count, err);
    g_autofree char *from = inbox_events(inbox);
    g_autofree char *choose = g_strdup_printf(
        "SELECT array_agg(token), array_agg(source), array_agg(event_id), array_agg(dead_at) FROM "
        "%s"
        " WHERE kafka_offset IS NULL AND state IN ('pending', 'retrying', 'dead') AND (%s)",
        from, condition);
    g_autoptr(PGresult) chosen = db_query(db, err, choose);
    if (!chosen || !inbox_discard(db, inbox, condition, count, err))
        return false;
    g_autofree char *finish = g_strdup_printf("SELECT source, array_agg(id), array_agg(died) FROM "
                                              "unnest($1::uuid[], $2::text[], $3::text[],"
                                              " $4::timestamptz[]) chosen (token, source, id, "
                                              "died) WHERE source IS NOT NULL AND NOT EXISTS"
                                              " (SELECT FROM %s WHERE e.token = chosen.token AND "
                                              "e.state IN ('pending', 'retrying', 'dead'))"
                                              " GROUP BY source",
                                              from);
    g_autoptr(PGresult) ended =
        db_query(db, err, finish, db_text(chosen, 0, 0), db_text(chosen, 0, 1),
                 db_text(chosen, 0, 2), db_text(chosen, 0, 3));
    if (!ended)
        return false;
    for (int row = 0; row < PQntuples(ended); row++) {
        const struct outbox *outbox = outboxes_by_source(outboxes, db_text(ended, row, 0));
        if (outbox &&
            !give_up_rows(db, outbox, db_text(ended, row, 1), db_text(ended, row, 2), err))
            return false;
    }
    return true;
}
