/* Whether the relay and the inbox are keeping up, as the database tells it. It needs no running
 * process, and stays quick on large tables. */
#pragma once

#include "db/row_count.h"
#include "relay/state.h"

struct relay_status {
    struct state state;
    bool broken;             /* the relay cannot go on until a person acts */
    bool locked;             /* the outbox is, so `pending` is unknown */
    struct error trouble;    /* the cause and the fix of either */
    char holder_address[64]; /* empty where this role may not see it */
    int64_t lag_bytes;
    int64_t lag_ms;         /* since the last moment up to which everything is published */
    int64_t retained_bytes; /* by the slot and the replay slot together */
    int64_t room_bytes;     /* that can be written before the slot is lost; -1 is no limit */
    lsn_t replay_lsn;       /* the earliest that `replay --from` takes, or 0 */
    int64_t replay_ms;      /* how long ago that was; -1 where unknown */
    int64_t backfill_left;
    struct row_count pending, dead;
};

struct inbox_status {
    char table[272];
    bool locked; /* so the figures are unknown */
    struct error trouble;
    struct row_count backlog, retrying, dead;
    int64_t oldest_ms; /* the age of the oldest pending row, or 0 */
};

/* After a failure the connection is of no more use. */
MUST_CHECK bool status_of_relay(struct db *db, const struct config *config,
                                struct relay_status *status, struct error *err);
MUST_CHECK bool status_of_inbox(struct db *db, const struct config *config,
                                struct inbox_status *status, struct error *err);
