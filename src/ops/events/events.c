#include "ops/events/events.h"

#include "cleanup/halves.h"
#include "db/migration.h"
#include "db/sql.h"
#include "due/scheduled.h"
#include "inbox/store/events.h"
#include "inbox/store/rejected.h"
#include "outbox/check.h"
#include "outbox/row_store.h"
#include "parked/parked.h"

/* What each place that keeps events selects. */
#define COLUMNS                                                                                    \
    "id, event_id, name, state, place, handler, topic, type, key, time, due_at, attempts, "        \
    "reason, failed_attempts"

const char *const event_state_names[] = {"pending", "retrying", "scheduled", "dead",
                                         "skipped", "done",     "discarded", NULL};

char *events_state_list(unsigned states)
{
    GString *list = g_string_new("(");
    for (int i = 0; event_state_names[i]; i++) {
        if (states & 1U << i)
            g_string_append_printf(list, "%s'%s'", list->len > 1 ? ", " : "", event_state_names[i]);
    }
    return g_string_free(g_string_append_c(list, ')'), FALSE);
}

static char *id_array(char *const *ids)
{
    g_autoptr(GString) array = g_string_new("{}");
    for (; *ids; ids++) {
        g_autofree char *id =
            g_uuid_string_is_valid(*ids) ? g_ascii_strdown(*ids, -1) : g_strdup(*ids);
        sql_array_add(array, slice_of(id));
    }
    return sql_literal(array->str);
}

static bool load_tables(struct events *events, const struct config *config, struct error *err)
{
    struct db *db = events->db;
    unsigned halves = halves_of(config, db);
    if (halves & HALF_OUTBOX) {
        events->names = names_resolve(config, db->database);
        if (!migration_check(db, "relay", "", err))
            return false;
        events->outboxes = outboxes_load(db, config, err);
        if (!events->outboxes || !outboxes_require_visible(db, events->outboxes, err))
            return false;
    }
    if (halves & HALF_INBOX) {
        events->inbox = inbox_load(db, config, err);
        return events->inbox != NULL;
    }
    return true;
}

struct events *events_open(const struct config *config, unsigned states,
                           const struct event_filter *filter, char *const *ids, struct error *err)
{
    struct db *db = db_open(config, DB_POOLED, err);
    if (!db)
        return NULL;
    GUARD(events_close) struct events *events = g_new0(struct events, 1);
    events->db = db;
    events->states = states;
    if (!load_tables(events, config, err))
        return NULL;
    g_autofree char *condition = event_filter_condition(db, filter, "time", err);
    if (!condition)
        return NULL;
    g_autofree char *array = ids ? id_array(ids) : NULL;
    events->condition =
        !ids ? g_steal_pointer(&condition)
             : g_strdup_printf(
                   "%1$s AND (id = ANY (%2$s) OR event_id = ANY (%2$s) OR name = ANY (%2$s))",
                   condition, array);
    db->timeout_ms = 0;
    return g_steal_pointer(&events);
}

void events_close(struct events *events)
{
    g_clear_pointer(&events->inbox, inbox_free);
    g_clear_pointer(&events->outboxes, outboxes_free);
    g_free(events->condition);
    db_close(events->db);
    g_free(events);
}

static void append_inbox(GString *sql, const struct inbox *inbox)
{
    g_autofree char *entries = inbox_events(inbox);
    g_autofree char *attempts = inbox_attempts_json(inbox);
    g_autofree char *rejected = rejected_query(inbox);
    g_string_append_printf(
        sql,
        " UNION ALL SELECT token::text, event_id, NULL, state, %1$s, handler, topic, type, key,"
        " received_at, retry_at, attempts, last_error, %2$s FROM %3$s"
        " UNION ALL SELECT token::text, event_id, NULL, 'dead', %1$s, handler, topic, type, key,"
        " dead_at, NULL, attempts, reason, NULL FROM (%4$s) rejected",
        inbox->literal, attempts, entries, rejected);
}

static void append_relay(GString *sql, const char *slot)
{
    g_autofree char *scheduled = scheduled_listing(slot);
    g_autofree char *parked = parked_query(slot);
    g_string_append_printf(
        sql,
        " UNION ALL SELECT id::text, NULL, name, 'scheduled', outbox, NULL, topic, type, key,"
        " deliver_at, deliver_at, NULL, reason, NULL FROM (%s) scheduled"
        " UNION ALL SELECT event_id, NULL, NULL, 'dead', outbox, NULL, topic, type, key,"
        " parked_at, NULL, NULL, reason, NULL FROM (%s) parked",
        scheduled, parked);
}

static char *column_or_null(const struct outbox *outbox, int index)
{
    return index < 0 ? g_strdup("NULL") : row_store_column_text(outbox, index);
}

static void append_outbox_rows(GString *sql, const struct outbox *outbox, const char *state,
                               const char *condition)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *table = sql_literal(outbox->name);
    g_autofree char *type = column_or_null(outbox, outbox->layout.type);
    g_autofree char *key = column_or_null(outbox, outbox->layout.key);
    g_string_append_printf(
        sql,
        " UNION ALL SELECT %s, NULL, NULL, '%s', %s, NULL, NULL, %s, %s, %s, %s, NULL, NULL, NULL"
        " FROM %s o WHERE %s",
        rows->id, state, table, type, key, rows->time ? rows->time : "NULL",
        rows->due ? rows->due : "NULL", outbox->name, condition);
}

/* A row that is still pending may already be listed as a dead letter or as an inbox event. */
static char *awaits_relay(const struct events *events, const struct outbox *outbox)
{
    const struct row_store *rows = outbox->rows;
    g_autofree char *is_parked = parked_holds_row(events->names.slot, outbox);
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "%s AND %s IS NOT TRUE AND NOT %s", rows->is_pending, rows->is_waiting,
                    is_parked);
    if (sink_kind_of(outbox->config)->runs_handlers) {
        g_autofree char *entries = inbox_events(events->inbox);
        g_autofree char *source = sql_literal(outbox->source);
        g_string_append_printf(sql,
                               " AND NOT EXISTS (SELECT FROM %s WHERE e.state IN ('pending', "
                               "'retrying', 'dead') AND e.source = %s AND e.event_id = %s)",
                               entries, source, rows->id);
    }
    return g_string_free(sql, FALSE);
}

static void append_outbox(GString *sql, const struct events *events, const struct outbox *outbox)
{
    const struct row_store *rows = outbox->rows;
    if (events->states & EVENT_SCHEDULED && rows->due) {
        g_autofree char *waits = g_strdup_printf("%s AND %s", rows->is_pending, rows->is_waiting);
        append_outbox_rows(sql, outbox, "scheduled", waits);
    }
    /* Rows that are kept as they are do not show whether they were published. */
    if (events->states & EVENT_PENDING && outbox->after_publish != AFTER_KEEP) {
        g_autofree char *awaits = awaits_relay(events, outbox);
        append_outbox_rows(sql, outbox, "pending", awaits);
    }
    if (events->states & EVENT_DONE && sink_kind_of(outbox->config)->marks_rows)
        append_outbox_rows(sql, outbox, "done", rows->is_sent);
}

/* Appends a FROM item and a WHERE clause. The first SELECT gives the columns their types. */
static void append_chosen(GString *sql, const struct events *events)
{
    g_string_append(
        sql,
        "(SELECT '', '', '', '', '', '', '', '', '', now(), now(), 0, '', NULL::json WHERE false");
    if (events->inbox)
        append_inbox(sql, events->inbox);
    if (events->outboxes)
        append_relay(sql, events->names.slot);
    for (size_t i = 0; events->outboxes && !events->only_steerable && i < events->outboxes->count;
         i++)
        append_outbox(sql, events, events->outboxes->items[i]);
    g_autofree char *states = events_state_list(events->states);
    g_string_append_printf(sql, ") event(" COLUMNS ") WHERE state IN %s AND %s", states,
                           events->condition);
}

bool events_list(struct events *events, void (*each)(void *context, const char *json),
                 void *context, struct error *err)
{
    /* The reader may be a pager, so the transaction may idle. */
    g_autoptr(GString) sql = g_string_new(
        "SET LOCAL idle_in_transaction_session_timeout = 0;"
        "DECLARE events CURSOR FOR SELECT row_to_json(shown) FROM (SELECT id, event_id, name, "
        "state,"
        " place AS table, handler, topic, type, key, time, due_at, attempts, reason AS last_error,"
        " coalesce(failed_attempts, '[]') AS failed_attempts FROM ");
    append_chosen(sql, events);
    g_string_append(sql, ") shown ORDER BY time, id, handler");
    if (!db_begin(events->db, err) || !db_exec(events->db, err, sql->str))
        return false;
    for (;;) {
        g_autoptr(PGresult) rows = db_query(events->db, err, "FETCH 1000 FROM events");
        if (!rows)
            return false;
        if (PQntuples(rows) == 0)
            return db_commit(events->db, err);
        for (int row = 0; row < PQntuples(rows); row++)
            each(context, db_text(rows, row, 0));
    }
}

bool events_check_ids(struct events *events, char *const *ids, struct error *err)
{
    g_autofree char *array = id_array(ids);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql,
                    "SELECT unnest(%s::text[]) EXCEPT SELECT unnest(ARRAY[id, "
                    "event_id, name]) FROM ",
                    array);
    append_chosen(sql, events);
    g_autoptr(PGresult) unknown = db_query(events->db, err, sql->str);
    if (!unknown)
        return false;
    if (PQntuples(unknown) == 0)
        return true;
    g_autofree char *states = events_state_list(events->states);
    return FAIL(err, ERROR_FAILED, "no event \"%s\" matches, in the states %s",
                db_text(unknown, 0, 0), states);
}
