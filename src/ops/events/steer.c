#include "due/scheduled.h"
#include "inbox/store/events.h"
#include "ops/events/events.h"
#include "ops/handled_rows.h"

/* These two give a table's columns the names that events->condition knows. */
static char *inbox_condition(const struct events *events)
{
    g_autofree char *states = events_state_list(events->choice.states);
    return g_strdup_printf(
        "e.state IN %s AND EXISTS (SELECT FROM (SELECT e.token::text AS id, NULL::text AS name,"
        " e.last_error AS reason, e.received_at AS time) renamed WHERE %s)",
        states, events->condition);
}

static char *scheduled_condition(const struct events *events)
{
    return g_strdup_printf("EXISTS (SELECT FROM (SELECT e.id::text AS id, NULL::text AS event_id,"
                           " e.deliver_at AS time, e.due_at AS at) renamed WHERE %s)",
                           events->condition);
}

static bool has_scheduled(const struct events *events)
{
    return events->outboxes && events->choice.states & EVENT_SCHEDULED;
}

static bool has_inbox(const struct events *events)
{
    return events->inbox && events->choice.states != EVENT_SCHEDULED;
}

bool events_retry(struct events *events, int64_t *count, struct error *err)
{
    struct db *db = events->db;
    g_autofree char *in_inbox = inbox_condition(events);
    g_autofree char *scheduled = scheduled_condition(events);
    if (!db_begin(db, err))
        return false;
    if (has_inbox(events) && !inbox_retry(db, events->inbox, in_inbox, count, err))
        return false;
    if (has_scheduled(events) && !scheduled_make_due(db, events->names.slot, scheduled, count, err))
        return false;
    return db_commit(db, err);
}

bool events_cancel(struct events *events, int64_t *count, struct error *err)
{
    struct db *db = events->db;
    g_autofree char *in_inbox = inbox_condition(events);
    g_autofree char *scheduled = scheduled_condition(events);
    if (!db_begin(db, err))
        return false;
    if (has_scheduled(events) && !scheduled_cancel(db, events->names.slot, scheduled, count, err))
        return false;
    if (has_inbox(events) &&
        !handled_rows_discard(db, events->inbox, events->outboxes, in_inbox, count, err))
        return false;
    return db_commit(db, err);
}
