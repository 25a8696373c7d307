#include "ops/events/events.h"

#include "cleanup/halves.h"
#include "db/migration.h"
#include "db/sql.h"
#include "ops/events/parts.h"
#include "ops/page.h"
#include "outbox/check.h"

const char *const event_state_names[] = {"pending", "retrying", "scheduled", "dead",
                                         "skipped", "done",     "discarded", NULL};

unsigned event_state_parse(const char *name, struct error *err)
{
    for (int i = 0; event_state_names[i]; i++) {
        if (g_ascii_strcasecmp(name, event_state_names[i]) == 0)
            return 1U << i;
    }
    error_set(err, ERROR_CONFIG, "\"%s\" is not a state", name);
    error_hint(err,
               "the states are pending, retrying, scheduled, dead, skipped, done and discarded");
    return 0;
}

char *events_state_list(unsigned states)
{
    GString *list = g_string_new("(");
    for (int i = 0; event_state_names[i]; i++) {
        if (states & 1U << i)
            g_string_append_printf(list, "%s'%s'", list->len > 1 ? ", " : "", event_state_names[i]);
    }
    return g_string_free(g_string_append_c(list, ')'), FALSE);
}

char *event_id_normalize(const char *id)
{
    return g_uuid_string_is_valid(id) ? g_ascii_strdown(id, -1) : g_strdup(id);
}

static char *id_array(char *const *ids)
{
    g_autoptr(GString) array = g_string_new("{}");
    for (; *ids; ids++) {
        g_autofree char *id = event_id_normalize(*ids);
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

struct events *events_open(const struct config *config, int64_t timeout_ms, struct error *err)
{
    struct db *db = db_open(config, DB_POOLED, err);
    if (!db)
        return NULL;
    GUARD(events_close) struct events *events = g_new0(struct events, 1);
    events->config = config;
    events->db = db;
    db->timeout_ms = timeout_ms;
    db->keep_waiting = db_until_stop;
    if (!load_tables(events, config, err))
        return NULL;
    return g_steal_pointer(&events);
}

bool events_choose(struct events *events, struct events_choice choice, struct error *err)
{
    events->choice = choice;
    g_autofree char *condition =
        event_filter_condition(events->db, choice.filter, choice.is_paged ? "at" : "time", err);
    if (!condition)
        return false;
    g_free(events->condition);
    if (!choice.ids) {
        events->condition = g_steal_pointer(&condition);
        return true;
    }
    g_autofree char *array = id_array(choice.ids);
    events->condition =
        g_strdup_printf("%1$s AND (id = ANY (%2$s) OR event_id = ANY (%2$s) OR name = ANY (%2$s))",
                        condition, array);
    return true;
}

void events_close(struct events *events)
{
    g_clear_pointer(&events->inbox, inbox_free);
    g_clear_pointer(&events->outboxes, outboxes_free);
    g_free(events->condition);
    db_close(events->db);
    g_free(events);
}

/* Appends a FROM item and a WHERE clause. */
static void append_chosen(GString *sql, const struct events *events)
{
    g_autoptr(GArray) parts = event_parts(events, NULL);
    g_string_append(sql, "(" NO_EVENTS);
    for (guint i = 0; i < parts->len; i++) {
        const struct event_part *part = &g_array_index(parts, struct event_part, i);
        g_string_append_printf(sql, " UNION ALL SELECT %s FROM %s", part->columns, part->from);
    }
    g_string_append_printf(sql, ") event(" EVENT_PART_COLUMNS ") WHERE %s", events->condition);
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

bool events_check_ids(struct events *events, struct error *err)
{
    g_autofree char *array = id_array(events->choice.ids);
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
    g_autofree char *states = events_state_list(events->choice.states);
    return FAIL(err, ERROR_FAILED, "no event \"%s\" matches, in the states %s",
                db_text(unknown, 0, 0), states);
}

bool events_count(struct events *events, int64_t *count, struct error *err)
{
    g_autoptr(GString) sql = g_string_new("SELECT count(*) FROM ");
    append_chosen(sql, events);
    g_autoptr(PGresult) row = page_query(events->db, sql->str, false, err);
    if (row)
        *count = db_number(row, 0, 0);
    return row != NULL;
}

bool events_confirm(struct events *events, int64_t most, struct error *err)
{
    g_autoptr(GString) ids = g_string_new("SELECT id FROM ");
    append_chosen(ids, events);
    return page_confirm(events->db, ids->str, "id", most, &events->condition, err);
}
