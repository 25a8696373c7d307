/* Whether the slot can be shown to hold every event that the relay has not settled. */
#pragma once

#include "outbox/outboxes.h"
#include "relay/state.h"

/* Which cluster a server belongs to, and which branch of that cluster's history it is on. */
struct history {
    char system_id[24];
    int timeline;
};

/* Needs a DB_REPLICATION connection. */
MUST_CHECK bool history_read(struct db *replication, struct history *history, struct error *err);

/* Fails with ERROR_GAP, the cause and the cure. No I/O. `state` is recorded; `history` may be NULL,
 * which leaves restores and promotions unchecked. */
MUST_CHECK bool continuity_check(const struct state *state, const struct history *history,
                                 struct error *err);

/* Whether the slot is ahead of the record, where no relay can have put it. */
bool continuity_is_overtaken(const struct state *state);

/* Adds the range and the cure to an error whose text is the cause of a gap. Returns false. */
bool continuity_explain(lsn_t done_lsn, struct error *err);

/* Fails with ERROR_CONFIG where the slot was set up for another table, plugin or publication than
 * the configuration names. A slot that has one table may be given more beside it. No I/O. */
MUST_CHECK bool continuity_check_outboxes(const struct state *state,
                                          const struct outboxes *outboxes, struct error *err);
