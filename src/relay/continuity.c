#include "relay/continuity.h"

bool history_read(struct db *replication, struct history *history, struct error *err)
{
    g_autoptr(PGresult) result = db_query(replication, err, "IDENTIFY_SYSTEM");
    if (!result)
        return false;
    g_strlcpy(history->system_id, db_text(result, 0, 0), sizeof history->system_id);
    history->timeline = (int)db_number(result, 0, 1);
    return true;
}

bool continuity_explain(lsn_t done_lsn, struct error *err)
{
    error_prefix(err, "events committed after %s may have been missed", lsn_text(done_lsn).text);
    return FAIL_HINT(err,
                     "`walpost recover` makes a new slot and publishes the rows that the table "
                     "still holds");
}

static bool check_history(const struct state *state, const struct history *history,
                          struct error *err)
{
    if (!history || !*state->system_id)
        return true;
    if (strcmp(state->system_id, history->system_id) != 0)
        return FAIL(err, ERROR_GAP, "the database was restored or copied into another cluster");
    /* The record came here through the WAL, so its position is on this timeline too. */
    if (state->timeline != history->timeline && !state->slot.failover)
        return FAIL(err, ERROR_GAP,
                    "the database was promoted or restored (timeline %d, was %d), and %s",
                    history->timeline, state->timeline,
                    state->slot.exists ? "the slot is no failover slot" : "the slot is gone");
    return true;
}

bool continuity_is_overtaken(const struct state *state)
{
    return !*state->owed && state->slot.confirmed_lsn > state->position.done_lsn;
}

static bool check_slot(const struct state *state, const struct history *history, struct error *err)
{
    const struct slot *slot = &state->slot;
    /* Until the backlog is listed, the table still answers for all that came before the slot. */
    if (*state->owed && !slot->exists)
        return true;
    if (!slot->exists)
        return FAIL(err, ERROR_GAP, "slot \"%s\" is gone", state->name);
    if (slot->invalidated)
        return FAIL(err, ERROR_GAP,
                    "the server has invalidated slot \"%s\", by max_slot_wal_keep_size or for "
                    "being idle",
                    state->name);
    if (strcmp(slot->plugin, state->plugin) != 0)
        return FAIL(err, ERROR_GAP, "slot \"%s\" was recreated with another plugin", state->name);
    if (continuity_is_overtaken(state) && history && state->timeline &&
        state->timeline != history->timeline)
        return FAIL(
            err, ERROR_GAP,
            "the standby was promoted before it had the relay's record of slot \"%s\" at %s",
            state->name, lsn_text(slot->confirmed_lsn).text);
    if (continuity_is_overtaken(state))
        return FAIL(err, ERROR_GAP, "someone else has recreated slot \"%s\" or advanced it, to %s",
                    state->name, lsn_text(slot->confirmed_lsn).text);
    return true;
}

bool continuity_check(const struct state *state, const struct history *history, struct error *err)
{
    if (!check_history(state, history, err) || !check_slot(state, history, err))
        return continuity_explain(state->position.done_lsn, err);
    if (!*state->drift)
        return true;
    error_set(err, ERROR_GAP, "%s", state->drift);
    return continuity_explain(state->position.done_lsn, err);
}

static bool names_only_table(const struct state *state, const struct outboxes *outboxes)
{
    for (guint i = 0; i < outboxes->left_out->len; i++) {
        if (((const struct left_out *)outboxes->left_out->pdata[i])->oid == state->outbox_oid)
            return true;
    }
    return outboxes_by_oid(outboxes, state->outbox_oid) ||
           outboxes_by_name(outboxes, state->outbox);
}

bool continuity_check_outboxes(const struct state *state, const struct outboxes *outboxes,
                               struct error *err)
{
    const struct relay_config *relay = &outboxes->config->relay;
    if (!state->has_many && !names_only_table(state, outboxes)) {
        error_set(err, ERROR_CONFIG, "slot \"%s\" serves table %s, not %s", state->name,
                  state->outbox,
                  outboxes->is_many ? outboxes->config->outbox.table : outboxes->items[0]->name);
        if (outboxes->config->outbox.layout == LAYOUT_MESSAGES)
            return FAIL_HINT(err, "set outbox.messages = true in place of the layout, or give the "
                                  "table up with `walpost drop` first");
        return FAIL_HINT(err, "list both in outbox.table, or give each a relay.slot and "
                              "relay.publication of its own");
    }
    const char *plugin = relay->plugin == PLUGIN_WAL2JSON ? "wal2json" : "pgoutput";
    if (relay->plugin != PLUGIN_AUTO && strcmp(plugin, state->plugin) != 0) {
        error_set(err, ERROR_CONFIG, "relay.plugin is %s, but slot \"%s\" uses %s", plugin,
                  state->name, state->plugin);
    } else if (relay->publication && *state->publication &&
               strcmp(relay->publication, state->publication) != 0) {
        error_set(err, ERROR_CONFIG, "relay.publication is \"%s\", but slot \"%s\" reads \"%s\"",
                  relay->publication, state->name, state->publication);
    } else {
        return true;
    }
    return FAIL_HINT(err, "to change it, stop the relay and run `walpost drop` and `walpost init`");
}
