#include "base/json.h"
#include "inbox/store/counts.h"
#include "ops/status_report.h"

/* In these three, an empty text or a negative number is null. */

static void put_text(GString *out, const char *name, const char *text)
{
    g_autofree char *valid = *text ? g_utf8_make_valid(text, -1) : NULL;
    json_put_text(out, name, valid);
}

static void put_number(GString *out, const char *name, int64_t number)
{
    if (number < 0)
        json_put_text(out, name, NULL);
    else
        json_put_number(out, name, number);
}

static void put_seconds(GString *out, const char *name, int64_t ms)
{
    if (ms < 0)
        json_put_text(out, name, NULL);
    else
        json_put_decimal(out, name, (double)ms / 1000, 3);
}

static void put_count(GString *out, const char *name, struct row_count rows)
{
    put_number(out, name, rows.known ? rows.count : -1);
}

static void put_tables(GString *out, const GArray *tables)
{
    json_open(out, "tables", '[');
    for (guint i = 0; i < tables->len; i++) {
        const struct table_status *table = &g_array_index(tables, struct table_status, i);
        json_open(out, NULL, '{');
        put_text(out, "table", table->name);
        put_count(out, "pending", table->pending);
        put_number(out, "dead", table->dead);
        if (table->trouble)
            put_text(out, "cause", table->trouble);
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void put_relay(GString *out, const struct status *status)
{
    const struct relay_status *relay = status->relay;
    const struct state *state = &relay->state;
    lsn_t confirmed = state->slot.confirmed_lsn;
    json_open(out, "relay", '{');
    put_text(out, "state", status_relay_state(relay));
    put_text(out, "cause",
             relay->broken || relay->locked || relay->hidden ? relay->trouble.text : "");
    put_text(out, "table", status_relay_table(status));
    put_text(out, "slot", state->name);
    put_text(out, "plugin", state->plugin);
    put_number(out, "holder_pid", state->slot.holder ? state->slot.holder : -1);
    put_text(out, "holder_address", relay->holder_address);
    put_number(out, "lag_bytes", relay->lag_bytes);
    put_seconds(out, "lag_seconds", relay->lag_ms);
    put_text(out, "confirmed_lsn", confirmed ? lsn_text(confirmed).text : "");
    put_number(out, "retained_bytes", relay->retained_bytes);
    put_number(out, "room_bytes", relay->room_bytes);
    put_text(out, "replay_lsn", relay->replay_lsn ? lsn_text(relay->replay_lsn).text : "");
    put_seconds(out, "replay_seconds", relay->replay_ms);
    put_number(out, "backfill", relay->backfill_left);
    put_count(out, "pending", relay->pending);
    put_count(out, "dead", relay->dead);
    put_count(out, "scheduled", relay->scheduled.events);
    put_number(out, "overdue", relay->scheduled.overdue);
    if (status->tables)
        put_tables(out, status->tables);
    if (status->losses) {
        json_open(out, "losses", '[');
        for (int row = 0; row < PQntuples(status->losses); row++)
            put_text(out, NULL, db_text(status->losses, row, 0));
        json_close(out, ']');
    }
    json_close(out, '}');
}

static int64_t optional_number(const PGresult *result, int row, int column)
{
    return db_text(result, row, column) ? MAX(db_number(result, row, column), 0) : -1;
}

void status_put_handler(GString *out, const struct handler_config *handler,
                        const PGresult *handlers, int row)
{
    put_number(out, "pending", db_number(handlers, row, HANDLER_PENDING));
    put_number(out, "retrying", db_number(handlers, row, HANDLER_RETRYING));
    put_number(out, "dead", db_number(handlers, row, HANDLER_DEAD));
    put_seconds(out, "oldest_seconds", optional_number(handlers, row, HANDLER_OLDEST_MS));
    json_put_bool(out, "paused", db_bool(handlers, row, HANDLER_PAUSED));
    put_seconds(out, "held_seconds", db_number(handlers, row, HANDLER_HELD_MS));
    if (handler_traits(handler)->is_claimed) {
        put_number(out, "claimed", db_number(handlers, row, HANDLER_LEASED));
        put_seconds(out, "last_claim_seconds",
                    optional_number(handlers, row, HANDLER_UNCLAIMED_MS));
    }
}

static void put_handlers(GString *out, const struct status *status)
{
    const PGresult *handlers = status->handlers;
    json_open(out, "handlers", '{');
    for (int row = 0; row < PQntuples(handlers); row++) {
        json_open(out, db_text(handlers, row, HANDLER_NAME), '{');
        status_put_handler(out, status->config->handlers->pdata[row], handlers, row);
        json_close(out, '}');
    }
    json_close(out, '}');
}

static void put_inbox(GString *out, const struct status *status)
{
    const struct inbox_status *inbox = status->inbox;
    json_open(out, "inbox", '{');
    put_text(out, "state", status_inbox_state(inbox));
    put_text(out, "cause", inbox->locked || inbox->hidden ? inbox->trouble.text : "");
    put_text(out, "table", inbox->table);
    put_count(out, "backlog", inbox->backlog);
    put_seconds(out, "oldest_seconds", inbox->backlog.count > 0 ? inbox->oldest_ms : -1);
    put_count(out, "retrying", inbox->retrying);
    put_count(out, "dead", inbox->dead);
    if (status->skipped_types) {
        put_count(out, "skipped", inbox->skipped);
        json_open(out, "skipped_types", '{');
        for (int row = 0; row < PQntuples(status->skipped_types); row++)
            put_number(out, PQgetvalue(status->skipped_types, row, 0),
                       db_number(status->skipped_types, row, 1));
        json_close(out, '}');
    }
    if (status->handlers_stand_out)
        put_handlers(out, status);
    json_close(out, '}');
}

void status_put_json(GString *out, const struct status *status)
{
    if (status->relay)
        put_relay(out, status);
    else
        json_put_text(out, "relay", NULL);
    if (status->inbox)
        put_inbox(out, status);
    else
        json_put_text(out, "inbox", NULL);
}
