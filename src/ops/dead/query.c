#include "ops/dead/query.h"

#include "base/json.h"
#include "db/sql.h"
#include "inbox/store/events.h"
#include "inbox/store/rejected.h"
#include "parked/parked.h"

#define COLUMNS                                                                                    \
    "side, id, alias, outbox, handler, topic, type, key, attempts, dead_at, reason, event, "       \
    "number,"                                                                                      \
    " bytes, token, task, ref"

static char *select_parked(const struct letters *letters)
{
    g_autofree char *parked = parked_query(letters->relay->slot);
    return g_strdup_printf(
        "SELECT 'relay'::text, coalesce(event_id, 'number-' || number), 'number-' || number,"
        " outbox, NULL::text, topic, type, key, NULL::integer, parked_at, reason, event, number,"
        " bytes, NULL::uuid, NULL::uuid, 'number-' || number FROM (%s) parked",
        parked);
}

/* An expression for the outbox of an event that this configuration's relay stored. */
static char *outbox_of_event(const struct letters *letters)
{
    if (!letters->outboxes || !sink_kind_of(letters->config)->runs_handlers)
        return g_strdup("NULL::text");
    g_autoptr(GString) names = g_string_new(NULL);
    json_open(names, NULL, '{');
    for (size_t i = 0; i < letters->outboxes->count; i++)
        json_put_text(names, letters->outboxes->items[i]->source,
                      letters->outboxes->items[i]->name);
    json_close(names, '}');
    g_autofree char *literal = sql_literal(names->str);
    return g_strdup_printf("CASE WHEN e.kafka_offset IS NULL THEN %s::jsonb ->> e.source END",
                           literal);
}

static char *select_dead(const struct letters *letters, const char *entries)
{
    g_autofree char *outbox = outbox_of_event(letters);
    g_autofree char *attempts = inbox_attempts_json(letters->inbox);
    return g_strdup_printf(
        "SELECT 'inbox'::text, token::text, event_id, %s, handler, topic, type, key, attempts,"
        " dead_at, last_error, json_build_object('event_id', event_id, 'source', source,"
        " 'key', key, 'partition', kafka_partition, 'offset', kafka_offset,"
        " 'received_at', received_at, 'headers', headers, 'payload', payload,"
        " 'failed_attempts', %s), 0::bigint, NULL::integer, token, task,"
        " coalesce(task, token)::text FROM %s",
        outbox, attempts, entries);
}

static char *select_rejected(const struct letters *letters)
{
    g_autofree char *rejected = rejected_query(letters->inbox);
    return g_strdup_printf(
        "SELECT 'inbox'::text, token::text, event_id, NULL::text, handler, topic, type, key,"
        " attempts, dead_at, reason, event, 0::bigint, NULL::integer, token, NULL::uuid,"
        " 'record-' || token FROM (%s) rejected",
        rejected);
}

/* A query for each table that has letters of those kinds. */
static GPtrArray *select_kinds(const struct letters *letters, enum letter_kinds kinds)
{
    GPtrArray *selects = g_ptr_array_new_with_free_func(g_free);
    if (kinds & LETTERS_PARKED && letters->relay)
        g_ptr_array_add(selects, select_parked(letters));
    if (kinds & LETTERS_REJECTED && letters->inbox)
        g_ptr_array_add(selects, select_rejected(letters));
    if (!(kinds & LETTERS_DEAD) || !letters->inbox)
        return selects;
    g_autoptr(GArray) parts = inbox_event_parts(letters->inbox, false);
    for (guint i = 0; i < parts->len; i++) {
        const struct inbox_part *part = &g_array_index(parts, struct inbox_part, i);
        if (g_str_equal(part->state, "dead"))
            g_ptr_array_add(selects, select_dead(letters, part->from));
    }
    return selects;
}

char *letters_query(const struct letters *letters, enum letter_kinds kinds, const char *columns)
{
    g_autoptr(GPtrArray) selects = select_kinds(letters, kinds);
    g_ptr_array_add(selects, NULL);
    g_autofree char *all = g_strjoinv(" UNION ALL ", (char **)selects->pdata);
    return g_strdup_printf("SELECT %s FROM (%s) letter (" COLUMNS ") WHERE %s", columns, all,
                           letters->condition);
}

char *letters_newest(const struct letters *letters, const char *columns, const char *rest)
{
    g_autoptr(GPtrArray) selects = select_kinds(letters, LETTERS_ALL);
    GString *sql = g_string_new("(");
    for (guint i = 0; i < selects->len; i++)
        g_string_append_printf(
            sql,
            "%s(SELECT %s FROM (SELECT *, dead_at AS at FROM (%s) letter (" COLUMNS
            ")) letter WHERE %s %s)",
            i ? " UNION ALL " : "", columns, (char *)selects->pdata[i], letters->condition, rest);
    return g_string_free(g_string_append(sql, ") letter"), FALSE);
}

void letters_narrow(struct letters *letters, char *condition)
{
    g_autofree char *before = letters->condition;
    letters->condition = g_strconcat(before, " AND ", condition, NULL);
    g_free(condition);
}
