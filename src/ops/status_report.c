#include "ops/status_report.h"

#include "base/text.h"
#include "inbox/store/counts.h"

#include <inttypes.h>

enum {
    MOST_TABLES_SHOWN = 10
};

const char *status_relay_state(const struct relay_status *relay)
{
    if (relay->broken)
        return "broken";
    if (relay->locked)
        return "locked";
    if (!relay->state.slot.holder)
        return "not running";
    if (relay->backfill_left > 0 || *relay->state.owed)
        return "backfilling";
    return relay->lag_ms > STATUS_BEHIND_MS ? "behind" : "keeping up";
}

const char *status_inbox_state(const struct inbox_status *inbox)
{
    if (inbox->locked)
        return "locked";
    if (inbox->hidden)
        return "unknown";
    return inbox->oldest_ms > STATUS_BEHIND_MS ? "behind" : "keeping up";
}

const char *status_relay_table(const struct status *status)
{
    return status->tables ? status->config->outbox.table : status->relay->state.outbox;
}

static void line(GString *out, const char *label, const char *format, ...) G_GNUC_PRINTF(3, 4);
static void line(GString *out, const char *label, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_string_append_printf(out, "\n  %-14s", label);
    g_string_append_vprintf(out, format, args);
    va_end(args);
}

static void trouble_lines(GString *out, const struct error *trouble)
{
    line(out, "cause", "%s", trouble->text);
    line(out, "fix", "%s", trouble->hint);
}

static void count_line(GString *out, const char *label, struct row_count rows)
{
    /* Statistics from before a backlog grew say nothing about its size. */
    if (rows.known && !rows.exact && rows.count == ROW_COUNT_EXACT_MAX + 1)
        line(out, label, "over %d", ROW_COUNT_EXACT_MAX);
    else if (rows.known)
        line(out, label, "%s%" PRId64, rows.exact ? "" : "about ", rows.count);
}

static void dead_line(GString *out, struct row_count dead)
{
    count_line(out, "dead letters", dead);
    if (dead.count > 0)
        g_string_append(out, "; see `walpost dead list`");
}

static void append_wal_lines(GString *out, const struct relay_status *relay)
{
    line(out, "retained WAL", "%s; ", size_text(relay->retained_bytes).text);
    if (relay->room_bytes < 0)
        g_string_append(out, "no limit but the disk, as max_slot_wal_keep_size is not set");
    else
        g_string_append_printf(out, "%s more and the slot is lost",
                               size_text(relay->room_bytes).text);
    if (!relay->replay_lsn) {
        line(out, "replay", "only from the table, with --since");
        return;
    }
    line(out, "replay", "from %s", lsn_text(relay->replay_lsn).text);
    if (relay->replay_ms >= 0)
        g_string_append_printf(out, ", %s ago", duration_text(relay->replay_ms).text);
}

static int64_t urgency(const struct table_status *table)
{
    return table->trouble ? INT64_MAX : table->dead * ROW_COUNT_EXACT_MAX + table->pending.count;
}

static int compare_urgency(const void *a, const void *b)
{
    int64_t left = urgency(*(const struct table_status *const *)a);
    int64_t right = urgency(*(const struct table_status *const *)b);
    return (left < right) - (left > right);
}

static void append_table_lines(GString *out, const GArray *tables)
{
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    for (guint i = 0; i < tables->len; i++) {
        if (urgency(&g_array_index(tables, struct table_status, i)) > 0)
            g_ptr_array_add(shown, &g_array_index(tables, struct table_status, i));
    }
    g_ptr_array_sort(shown, compare_urgency);
    line(out, "tables", "%u", tables->len);
    for (guint i = 0; i < MIN(shown->len, MOST_TABLES_SHOWN); i++) {
        const struct table_status *table = shown->pdata[i];
        line(out, "", "%s: ", table->name);
        if (table->pending.known)
            g_string_append_printf(out, "%" PRId64 " pending, ", table->pending.count);
        g_string_append_printf(out, "%" PRId64 " dead", table->dead);
        if (table->trouble)
            g_string_append_printf(out, "; %s", table->trouble);
    }
    if (shown->len > MOST_TABLES_SHOWN)
        line(out, "", "and %u more, which --json lists", shown->len - MOST_TABLES_SHOWN);
}

static void append_relay_text(GString *out, const struct status *status)
{
    const struct relay_status *relay = status->relay;
    const struct state *state = &relay->state;
    g_string_append_printf(out, "Relay of %s: %s", status_relay_table(status),
                           status_relay_state(relay));
    if (relay->broken || relay->locked || relay->hidden)
        trouble_lines(out, &relay->trouble);
    else if (state->slot.holder && relay->backfill_left == 0 && relay->lag_ms > STATUS_BEHIND_MS)
        line(out, "next", STATUS_RELAY_ADVICE);
    line(out, "slot", "%s (%s)", state->name, state->plugin);
    if (state->slot.holder)
        line(out, "holder", "server process %d%s%s", state->slot.holder,
             *relay->holder_address ? ", for " : "", relay->holder_address);
    else
        line(out, "holder", relay->broken ? "none" : "none; start `walpost relay`");
    line(out, "lag", "%s, %s", size_text(relay->lag_bytes).text, duration_text(relay->lag_ms).text);
    if (state->slot.exists && !state->slot.invalidated) {
        line(out, "confirmed", "%s", lsn_text(state->slot.confirmed_lsn).text);
        append_wal_lines(out, relay);
    }
    if (relay->backfill_left > 0)
        line(out, "backfill", "%" PRId64 " rows to go", relay->backfill_left);
    count_line(out, "pending rows", relay->pending);
    if (relay->why_uncounted)
        line(out, "pending rows", "not counted: %s", relay->why_uncounted);
    if (relay->scheduled.events.count > 0)
        count_line(out, "scheduled", relay->scheduled.events);
    if (relay->scheduled.overdue > 0)
        g_string_append_printf(out, "; %" PRId64 " overdue, see `walpost events --state scheduled`",
                               relay->scheduled.overdue);
    dead_line(out, relay->dead);
    for (int row = 0; row < PQntuples(status->losses); row++)
        line(out, row ? "" : "lost", "%s", db_text(status->losses, row, 0));
    if (status->tables)
        append_table_lines(out, status->tables);
    g_string_append_c(out, '\n');
}

/* A type is the event's text, and must not steer the terminal. */
static void append_printable(GString *out, const char *text)
{
    for (; text && *text; text++)
        g_string_append_c(out, g_ascii_iscntrl(*text) ? '?' : *text);
}

static void append_skipped_lines(GString *out, const struct status *status)
{
    count_line(out, "skipped", status->inbox->skipped);
    g_string_append(out, "; no handler took them; see `walpost reprocess --skipped`");
    for (int row = 0; row < PQntuples(status->skipped_types); row++) {
        line(out, "", "%s of type ", db_text(status->skipped_types, row, 1));
        append_printable(out, db_text(status->skipped_types, row, 0));
    }
}

static void append_worker(GString *out, const PGresult *handlers, int row)
{
    g_string_append_printf(out, ", %" PRId64 " with workers; ",
                           db_number(handlers, row, HANDLER_LEASED));
    if (db_text(handlers, row, HANDLER_UNCLAIMED_MS))
        g_string_append_printf(out, "a worker last asked %s ago",
                               duration_text(db_number(handlers, row, HANDLER_UNCLAIMED_MS)).text);
    else
        g_string_append(out, "no worker has asked yet");
}

static void append_handler_lines(GString *out, const struct status *status)
{
    const PGresult *handlers = status->handlers;
    for (int row = 0; row < PQntuples(handlers); row++) {
        const char *name = db_text(handlers, row, HANDLER_NAME);
        line(out, row ? "" : "handlers",
             "%s: %" PRId64 " pending, %" PRId64 " retrying, %" PRId64 " dead", name,
             db_number(handlers, row, HANDLER_PENDING), db_number(handlers, row, HANDLER_RETRYING),
             db_number(handlers, row, HANDLER_DEAD));
        if (handler_traits(status->config->handlers->pdata[row])->is_claimed)
            append_worker(out, handlers, row);
        int64_t held_ms = db_number(handlers, row, HANDLER_HELD_MS);
        if (db_bool(handlers, row, HANDLER_PAUSED))
            g_string_append_printf(out, "; paused until `walpost resume %s`", name);
        else if (held_ms > 0)
            g_string_append_printf(out, "; held for %s more, as its receiver asked",
                                   duration_text(held_ms).text);
    }
}

const char *status_inbox_advice(const struct status *status)
{
    for (int row = 0; row < PQntuples(status->handlers); row++) {
        if (db_bool(status->handlers, row, HANDLER_PAUSED) &&
            db_number(status->handlers, row, HANDLER_OLDEST_MS) > STATUS_BEHIND_MS)
            return "a handler is paused";
    }
    if (status->inbox->retrying.count > 0)
        return "handlers fail; see the last_error in `walpost events --state retrying`";
    return "check that a process runs the handlers, and see its log";
}

static void append_inbox_text(GString *out, const struct status *status)
{
    const struct inbox_status *inbox = status->inbox;
    g_string_append_printf(out, "Inbox %s: %s", inbox->table, status_inbox_state(inbox));
    if (inbox->locked || inbox->hidden)
        trouble_lines(out, &inbox->trouble);
    else if (inbox->oldest_ms > STATUS_BEHIND_MS)
        line(out, "next", "%s", status_inbox_advice(status));
    count_line(out, "backlog", inbox->backlog);
    if (inbox->backlog.count > 0)
        line(out, "oldest", "received %s ago", duration_text(inbox->oldest_ms).text);
    count_line(out, "retrying", inbox->retrying);
    dead_line(out, inbox->dead);
    if (status->skipped_types)
        append_skipped_lines(out, status);
    if (status->handlers_stand_out)
        append_handler_lines(out, status);
    g_string_append_c(out, '\n');
}

void status_put_text(GString *out, const struct status *status)
{
    if (status->relay)
        append_relay_text(out, status);
    if (status->relay && status->inbox)
        g_string_append_c(out, '\n');
    if (status->inbox)
        append_inbox_text(out, status);
}
