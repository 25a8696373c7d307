/* Whether the relay and the inbox are keeping up, as the database tells it. It needs no running
 * process, and stays quick on large tables. */
#pragma once

#include "due/scheduled.h"
#include "outbox/outboxes.h"
#include "relay/state.h"

struct relay_status {
    struct state state;
    bool broken;             /* the relay cannot go on until a person acts */
    bool locked;             /* the only outbox is, so `pending` is unknown */
    bool hidden;             /* row-level security may hide rows, with the same effect */
    struct error trouble;    /* the cause and the fix of any of those */
    char holder_address[64]; /* empty where this role may not see it */
    int64_t lag_bytes;
    int64_t lag_ms;         /* since the last moment up to which everything is published */
    int64_t retained_bytes; /* by the slot and the replay slot together */
    int64_t room_bytes;     /* that can be written before the slot is lost; -1 is no limit */
    lsn_t replay_lsn;       /* the earliest that `replay --from` takes, or 0 */
    int64_t replay_ms;      /* how long ago that was; -1 where unknown */
    int64_t backfill_left;
    struct row_count pending, dead; /* of all tables */
    const char *why_uncounted;      /* NULL unless a count of `pending` was tried in vain */
    /* The events of walpost.schedule, and rows that wait for their due time. */
    struct scheduled_status scheduled;
};

struct inbox_status {
    char table[272];
    bool locked, hidden; /* as for the relay; the figures are then unknown */
    struct error trouble;
    struct row_count backlog, retrying, dead, skipped;
    int64_t oldest_ms; /* the age of the oldest pending row, or 0 */
};

/* After a failure the connection is of no more use. */

/* `*outboxes` starts as NULL and keeps the tables between calls. Free it with the connection. */
MUST_CHECK bool status_sample_relay(struct db *db, const struct config *config,
                                    struct outboxes **outboxes, struct relay_status *status,
                                    struct error *err);
MUST_CHECK bool status_of_inbox(struct db *db, const struct config *config,
                                struct inbox_status *status, struct error *err);

struct table_status {
    char *name;
    struct row_count pending;
    int64_t dead;
    char *trouble; /* why it is not relayed or not counted, or NULL */
};

/* All that `walpost status` shows of a pipeline. */
struct status {
    struct relay_status *relay; /* NULL for a half that it lacks */
    struct inbox_status *inbox;
    GArray *tables;   /* of struct table_status; NULL unless outbox.table is a list or glob */
    PGresult *losses; /* as from served_losses(); NULL for an only table */
    PGresult *skipped_types; /* as from inbox_skipped_types(); NULL where none was skipped */
    PGresult *handlers;      /* as from inbox_handler_counts(); NULL where there is none */
    bool handlers_stand_out; /* one is a worker, fans out or is held up */
    const struct config *config;
};

/* `*outboxes` is as for status_sample_relay(). */
struct status *status_sample(struct db *db, const struct config *config, struct outboxes **outboxes,
                             struct error *err);
/* Connects by itself. */
struct status *status_read(const struct config *config, struct error *err);
void status_free(struct status *status);
GUARD_DEFINE(status, status_free)
