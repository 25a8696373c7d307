#include "ops/status_report.h"

#include "base/json.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    BEHIND_MS = 60000
};

static const char *relay_verdict(const struct relay_status *relay)
{
    if (relay->broken)
        return "broken";
    if (relay->locked)
        return "locked";
    if (!relay->state.slot.holder)
        return "not running";
    if (relay->backfill_left > 0 || *relay->state.owed)
        return "backfilling";
    return relay->lag_ms > BEHIND_MS ? "behind" : "keeping up";
}

static const char *inbox_verdict(const struct inbox_status *inbox)
{
    if (inbox->locked)
        return "locked";
    return inbox->oldest_ms > BEHIND_MS ? "behind" : "keeping up";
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
    if (!rows.exact && rows.count == ROW_COUNT_EXACT_MAX + 1)
        line(out, label, "over %d", ROW_COUNT_EXACT_MAX);
    else if (rows.known)
        line(out, label, "%s%" PRId64, rows.exact ? "" : "about ", rows.count);
}

static void dead_line(GString *out, struct row_count dead)
{
    count_line(out, "dead letters", dead);
    g_string_append(out, dead.count > 0 ? "; see `walpost dead list`\n" : "\n");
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

static void append_relay_text(GString *out, const struct relay_status *relay)
{
    const struct state *state = &relay->state;
    g_string_append_printf(out, "Relay of %s: %s", state->outbox, relay_verdict(relay));
    if (relay->broken || relay->locked)
        trouble_lines(out, &relay->trouble);
    else if (g_str_equal(relay_verdict(relay), "behind"))
        line(out, "next", "if the lag does not shrink, see the relay's log and `walpost doctor`");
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
    dead_line(out, relay->dead);
}

void status_append_text(GString *out, const struct relay_status *relay,
                        const struct inbox_status *inbox)
{
    if (relay)
        append_relay_text(out, relay);
    if (!inbox)
        return;
    g_string_append_printf(out, "%sInbox %s: %s", relay ? "\n" : "", inbox->table,
                           inbox_verdict(inbox));
    if (inbox->locked)
        trouble_lines(out, &inbox->trouble);
    else if (inbox->oldest_ms > BEHIND_MS)
        line(out, "next", "%s",
             inbox->retrying.count > 0 ? "handlers fail; the rows' last_error says why"
                                       : "check that a process runs the handlers, and see its log");
    count_line(out, "backlog", inbox->backlog);
    if (inbox->backlog.count > 0)
        line(out, "oldest", "received %s ago", duration_text(inbox->oldest_ms).text);
    count_line(out, "retrying", inbox->retrying);
    dead_line(out, inbox->dead);
}

static void member(GString *out, const char *name)
{
    g_string_append_printf(out, "%s\"%s\":", g_str_has_suffix(out->str, "{") ? "" : ",", name);
}

/* In these three, an empty text or a negative number is null. */

static void text_member(GString *out, const char *name, const char *text)
{
    member(out, name);
    g_autofree char *valid = *text ? g_utf8_make_valid(text, -1) : NULL;
    json_append_string(out, slice_of(valid));
}

static void number_member(GString *out, const char *name, int64_t number)
{
    member(out, name);
    g_string_append(out, number < 0 ? "null" : number_text(number).text);
}

static void seconds_member(GString *out, const char *name, int64_t ms)
{
    number_member(out, name, ms < 0 ? -1 : ms / 1000);
    if (ms >= 0)
        g_string_append_printf(out, ".%03d", (int)(ms % 1000));
}

static void count_member(GString *out, const char *name, struct row_count rows)
{
    number_member(out, name, rows.known ? rows.count : -1);
}

static void append_relay_json(GString *out, const struct relay_status *relay)
{
    const struct state *state = &relay->state;
    lsn_t confirmed = state->slot.confirmed_lsn;
    g_string_append_c(out, '{');
    text_member(out, "state", relay_verdict(relay));
    text_member(out, "cause", relay->broken || relay->locked ? relay->trouble.text : "");
    text_member(out, "table", state->outbox);
    text_member(out, "slot", state->name);
    text_member(out, "plugin", state->plugin);
    number_member(out, "holder_pid", state->slot.holder ? state->slot.holder : -1);
    text_member(out, "holder_address", relay->holder_address);
    number_member(out, "lag_bytes", relay->lag_bytes);
    seconds_member(out, "lag_seconds", relay->lag_ms);
    text_member(out, "confirmed_lsn", confirmed ? lsn_text(confirmed).text : "");
    number_member(out, "retained_bytes", relay->retained_bytes);
    number_member(out, "room_bytes", relay->room_bytes);
    text_member(out, "replay_lsn", relay->replay_lsn ? lsn_text(relay->replay_lsn).text : "");
    seconds_member(out, "replay_seconds", relay->replay_ms);
    number_member(out, "backfill", relay->backfill_left);
    count_member(out, "pending", relay->pending);
    count_member(out, "dead", relay->dead);
    g_string_append_c(out, '}');
}

static void append_inbox_json(GString *out, const struct inbox_status *inbox)
{
    g_string_append_c(out, '{');
    text_member(out, "state", inbox_verdict(inbox));
    text_member(out, "cause", inbox->locked ? inbox->trouble.text : "");
    text_member(out, "table", inbox->table);
    count_member(out, "backlog", inbox->backlog);
    seconds_member(out, "oldest_seconds", inbox->backlog.count > 0 ? inbox->oldest_ms : -1);
    count_member(out, "retrying", inbox->retrying);
    count_member(out, "dead", inbox->dead);
    g_string_append_c(out, '}');
}

void status_append_json(GString *out, const struct relay_status *relay,
                        const struct inbox_status *inbox)
{
    g_string_append(out, "{\"relay\":");
    if (relay)
        append_relay_json(out, relay);
    else
        g_string_append(out, "null");
    g_string_append(out, ",\"inbox\":");
    if (inbox)
        append_inbox_json(out, inbox);
    else
        g_string_append(out, "null");
    g_string_append(out, "}\n");
}
