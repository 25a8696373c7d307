#include "ops/events/parts.h"

#include "db/sql.h"
#include "due/scheduled.h"
#include "inbox/store/events.h"
#include "inbox/store/rejected.h"
#include "outbox/row_store.h"
#include "parked/parked.h"

static void clear_part(void *pointer)
{
    struct event_part *part = pointer;
    g_free(part->columns);
    g_free(part->from);
    g_free(part->order);
}

static enum event_state state_named(const char *name)
{
    struct error impossible;
    return event_state_parse(name, &impossible);
}

static void add_inbox_part(GArray *parts, const struct inbox *inbox, const struct inbox_part *given)
{
    struct event_part part = {state_named(given->state),
                              given->has_tasks ? PART_INBOX_TASKS : PART_INBOX_ROWS};
    const char *at = part.state == EVENT_DEAD ? "e.dead_at" : "e.received_at";
    g_autofree char *attempts = inbox_attempts_json(inbox);
    part.columns = g_strdup_printf(
        "e.token::text, e.event_id, NULL::text, e.state, %s::text, e.handler, e.topic, e.type, "
        "e.key,"
        " e.received_at, e.retry_at, e.attempts, e.last_error, %s, 'inbox'::text, e.source,"
        " coalesce(%s, '-infinity'), coalesce(e.sequence, 0)",
        inbox->literal, attempts, at);
    part.from = g_strconcat(given->from, " WHERE true", NULL);
    part.order_is_rough = given->is_fresh;
    if (given->is_fresh)
        part.order = g_strdup("e.sequence");
    else if (!given->has_tasks && part.state & (EVENT_DEAD | EVENT_DONE | EVENT_DISCARDED))
        part.order = g_strdup(at);
    g_array_append_val(parts, part);
}

static void add_inbox(GArray *parts, const struct inbox *inbox, unsigned states, bool by_token)
{
    g_autoptr(GArray) given = inbox_event_parts(inbox, by_token);
    for (guint i = 0; i < given->len; i++) {
        if (states & state_named(g_array_index(given, struct inbox_part, i).state))
            add_inbox_part(parts, inbox, &g_array_index(given, struct inbox_part, i));
    }
    if (!(states & EVENT_DEAD))
        return;
    g_autofree char *rejected = rejected_query(inbox);
    struct event_part part = {
        EVENT_DEAD, PART_REJECTED,
        .columns = g_strdup_printf(
            "token::text, event_id, NULL::text, 'dead'::text, %s::text, handler, topic, type, key,"
            " dead_at, NULL::timestamptz, attempts, reason, NULL::json, 'inbox'::text, NULL::text,"
            " dead_at, 0::bigint",
            inbox->literal),
        .from = g_strdup_printf("(%s) rejected WHERE true", rejected),
        .order = g_strdup("dead_at")};
    g_array_append_val(parts, part);
}

static void add_scheduled(GArray *parts, const char *slot)
{
    g_autofree char *scheduled = scheduled_listing(slot);
    struct event_part part = {
        EVENT_SCHEDULED, PART_SCHEDULED,
        .columns = g_strdup("id::text, NULL::text, name, 'scheduled'::text, outbox, handler, topic,"
                            " type, key, deliver_at, deliver_at, NULL::integer, reason, NULL::json,"
                            " 'relay'::text, NULL::text, due_at, number"),
        .from = g_strdup_printf("(%s) scheduled WHERE true", scheduled),
        .order = g_strdup("due_at")};
    g_array_append_val(parts, part);
}

static void add_parked(GArray *parts, const char *slot)
{
    g_autofree char *parked = parked_query(slot);
    struct event_part part = {
        EVENT_DEAD, PART_PARKED,
        .columns =
            g_strdup("event_id, NULL::text, NULL::text, 'dead'::text, outbox, NULL::text, topic,"
                     " type, key, parked_at, NULL::timestamptz, NULL::integer, reason,"
                     " NULL::json, 'relay'::text, NULL::text, parked_at, number"),
        .from = g_strdup_printf("(%s) parked WHERE true", parked), .order = g_strdup("parked_at")};
    g_array_append_val(parts, part);
}

static char *column_or_null(const struct outbox *outbox, int index)
{
    return index < 0 ? g_strdup("NULL::text") : row_store_column_text(outbox, index);
}

/* NULL for a field that is more than a name. */
static char *field_value(const struct outbox *outbox, const char *field)
{
    int column = table_find_column(outbox->table, field);
    if (column >= 0)
        return row_store_column_text(outbox, column);
    if (g_str_equal(field, "schema"))
        return sql_literal(outbox->table->schema);
    return g_str_equal(field, "table") ? sql_literal(outbox->table->name) : NULL;
}

char *event_part_topic(const struct outbox *outbox)
{
    const struct config *config = outbox->config;
    if (!config->outbox.topic || format_get(config->relay.format)->routes)
        return NULL;
    /* Literal text and fields take turns. */
    g_auto(GStrv) pieces = g_strsplit_set(config->outbox.topic, "{}", -1);
    g_autoptr(GString) sql = g_string_new("(''::text");
    for (int i = 0; pieces[i]; i++) {
        g_autofree char *value = i % 2 ? field_value(outbox, pieces[i]) : sql_literal(pieces[i]);
        if (!value)
            return NULL;
        g_string_append_printf(sql, " || %s", value);
    }
    return g_strconcat(sql->str, ")", NULL);
}

static void add_outbox_rows(GArray *parts, const struct outbox *outbox, enum event_state state,
                            const char *condition, bool by_id)
{
    const struct row_store *rows = outbox->rows;
    const struct layout *layout = &outbox->layout;
    const struct column *id = outbox_column(outbox, layout->id);
    bool by_due = state == EVENT_SCHEDULED;
    const char *at = by_due ? rows->due : rows->time;
    g_autofree char *table = sql_literal(outbox->name);
    g_autofree char *source = sql_literal(outbox->source);
    g_autofree char *topic = event_part_topic(outbox);
    g_autofree char *type = column_or_null(outbox, layout->type);
    g_autofree char *key = column_or_null(outbox, layout->key);
    g_autofree char *number = type_is_integer(id->type)
                                  ? g_strdup_printf("coalesce(o.%s, 0)", id->sql_name)
                                  : g_strdup("0");
    struct event_part part = {state, PART_OUTBOX, outbox};
    part.columns = g_strdup_printf(
        "%s, NULL::text, NULL::text, '%s'::text, %s::text, NULL::text, %s::text, %s, %s,"
        " %s::timestamptz, %s::timestamptz, NULL::integer, NULL::text, NULL::json, 'relay'::text,"
        " %s::text, coalesce(%s::timestamptz, '-infinity'), %s::bigint",
        rows->id, event_state_names[g_bit_nth_lsf(state, -1)], table, topic ? topic : "NULL", type,
        key, rows->time ? rows->time : "NULL", rows->due ? rows->due : "NULL", source,
        at ? at : "NULL", number);
    /* With stale statistics, the index of pending rows would look as good as that of the id. */
    part.from = g_strdup_printf(by_id ? "%s o WHERE coalesce(%s, false)" : "%s o WHERE %s",
                                outbox->name, condition);
    if (at)
        part.order = g_strconcat(
            "o.", outbox_column(outbox, by_due ? layout->due : layout->time)->sql_name, NULL);
    else
        part.order = g_strdup("0");
    g_array_append_val(parts, part);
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
                               " AND NOT EXISTS (SELECT FROM %s WHERE e.state IN ('pending',"
                               " 'retrying', 'dead') AND e.source = %s AND e.event_id = %s",
                               entries, source, rows->id);
        if (rows->id_is_uuid)
            g_string_append_printf(sql, " AND e.token = o.%s",
                                   outbox_column(outbox, outbox->layout.id)->sql_name);
        g_string_append_c(sql, ')');
    }
    return g_string_free(sql, FALSE);
}

static void add_outbox(GArray *parts, const struct events *events, const struct outbox *outbox,
                       bool by_id)
{
    const struct row_store *rows = outbox->rows;
    unsigned states = events->choice.states;
    if (events->choice.has_every_row) {
        add_outbox_rows(parts, outbox, EVENT_DONE, "true", by_id);
        return;
    }
    if (states & EVENT_SCHEDULED && rows->due) {
        g_autofree char *waits = g_strdup_printf("%s AND %s", rows->is_pending, rows->is_waiting);
        add_outbox_rows(parts, outbox, EVENT_SCHEDULED, waits, by_id);
    }
    /* Rows that are kept as they are do not show whether they were published. */
    if (states & EVENT_PENDING && outbox_knows_pending(outbox)) {
        g_autofree char *awaits = awaits_relay(events, outbox);
        add_outbox_rows(parts, outbox, EVENT_PENDING, awaits, by_id);
    }
    if (states & EVENT_DONE && sink_kind_of(outbox->config)->marks_rows)
        add_outbox_rows(parts, outbox, EVENT_DONE, rows->is_sent, by_id);
}

GArray *event_parts(const struct events *events, const char *id)
{
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct event_part));
    g_array_set_clear_func(parts, clear_part);
    unsigned states = events->choice.states;
    if (events->inbox)
        add_inbox(parts, events->inbox, states, id && g_uuid_string_is_valid(id));
    if (!events->outboxes)
        return parts;
    if (states & EVENT_SCHEDULED)
        add_scheduled(parts, events->names.slot);
    if (states & EVENT_DEAD)
        add_parked(parts, events->names.slot);
    for (size_t i = 0; !events->choice.only_steerable && i < events->outboxes->count; i++)
        add_outbox(parts, events, events->outboxes->items[i], id != NULL);
    return parts;
}
