#include "ops/dead/query.h"

#include "base/json.h"
#include "db/sql.h"
#include "inbox/store/events.h"
#include "inbox/store/rejected.h"
#include "parked/parked.h"

static void append_parked(GString *sql, const struct letters *letters)
{
    g_autofree char *parked = parked_query(letters->relay->slot);
    g_string_append_printf(
        sql,
        "SELECT 'relay'::text, coalesce(event_id, 'number-' || number), 'number-' || number, "
        "outbox,"
        " NULL::text, topic, type, key, NULL::integer, parked_at, reason, event, number, bytes,"
        " NULL::uuid, NULL::uuid FROM (%s) parked",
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

static void append_dead(GString *sql, const struct letters *letters)
{
    g_autofree char *events = inbox_events(letters->inbox);
    g_autofree char *outbox = outbox_of_event(letters);
    g_autofree char *attempts = inbox_attempts_json(letters->inbox);
    g_string_append_printf(
        sql,
        "SELECT 'inbox'::text, token::text, event_id, %s, handler, topic, type, key, attempts, "
        "dead_at,"
        " last_error, json_build_object('event_id', event_id, 'source', source, 'key', key,"
        " 'partition', kafka_partition, 'offset', kafka_offset, 'received_at', received_at,"
        " 'headers', headers, 'payload', payload, 'failed_attempts', %s),"
        " NULL::bigint, NULL::integer, token, task FROM %s WHERE state = 'dead'",
        outbox, attempts, events);
}

static void append_rejected(GString *sql, const struct letters *letters)
{
    g_autofree char *rejected = rejected_query(letters->inbox);
    g_string_append_printf(sql,
                           "SELECT 'inbox'::text, token::text, event_id, NULL::text, handler, "
                           "topic, type, key, attempts,"
                           " dead_at, reason, event, NULL::bigint, NULL::integer, token, "
                           "NULL::uuid FROM (%s) rejected",
                           rejected);
}

char *letters_query(const struct letters *letters, enum letter_kinds kinds, const char *columns)
{
    const struct {
        bool is_wanted;
        void (*append)(GString *sql, const struct letters *letters);
    } parts[] = {
        {kinds & LETTERS_PARKED && letters->relay, append_parked},
        {kinds & LETTERS_DEAD && letters->inbox, append_dead},
        {kinds & LETTERS_REJECTED && letters->inbox, append_rejected},
    };
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s FROM ", columns);
    const char *joint = "(";
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!parts[i].is_wanted)
            continue;
        parts[i].append(g_string_append(sql, joint), letters);
        joint = " UNION ALL ";
    }
    g_string_append_printf(sql,
                           ") letter (side, id, alias, outbox, handler, topic, type, key, attempts,"
                           " dead_at, reason, event, number, bytes, token, task) WHERE %s",
                           letters->condition);
    return g_string_free(sql, FALSE);
}
