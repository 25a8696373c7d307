/* What the database holds about one relay: its row in walpost.relay, and its slot. The SQL on
 * that table is here and in the migrations. */
#pragma once

#include "db/db.h"
#include "replication/slot.h"
#include "replication/window.h"

/* The tables on which a relay's role needs SELECT, INSERT, UPDATE and DELETE. */
#define RELAY_STATE_TABLES                                                                         \
    "walpost.relay", "walpost.relay_table", "walpost.backlog", "walpost.early_row",                \
        "walpost.unmarked", "walpost.waypoint", "walpost.parked", "walpost.swept",                 \
        "walpost.discarded", "walpost.waiting", "walpost.scheduled", "walpost.outbox_columns"

struct state {
    char name[64]; /* the slot's */
    struct slot slot;
    bool recorded;    /* there is a row, from which the rest comes */
    bool has_many;    /* its tables are in walpost.relay_table */
    char outbox[272]; /* its table, or with many the start of outbox.table */
    Oid outbox_oid;   /* of an only table */
    char plugin[64];
    char publication[64]; /* empty for wal2json */
    bool adopted;
    char system_id[24]; /* empty, like a timeline of 0, until a relay has run */
    int timeline;
    char drift[512]; /* why the slot may have missed inserts into the table; else empty */
    char owed[8];    /* "pending", "all" or "none" until the slot's backlog is listed; else empty */
    lsn_t blind_before; /* the WAL before it may not show the table's inserts to a replay */
    struct position position;
    int64_t epoch;
    int64_t published; /* a running total of events */
};

MUST_CHECK bool state_read_slot(struct db *db, const char *name, struct slot *slot,
                                struct error *err);

/* Needs the migrations of the part "relay". The slot is read first, so a running relay cannot make
 * it look ahead of the record. */
MUST_CHECK bool state_read(struct db *db, const char *name, struct state *state, struct error *err);

/* The same for a relay that must have been set up: without the schema or the row it fails with an
 * ERROR_OPERATOR that names `walpost init`. */
MUST_CHECK bool state_require(struct db *db, const char *name, struct state *state,
                              struct error *err);

/* Makes the present drift, if any, last until a recovery. */
MUST_CHECK bool state_note_gap(struct db *db, const char *name, struct error *err);

/* What a relay's record starts with. */
struct new_state {
    const char *name;
    const char *outbox;               /* the only table, or NULL for many */
    const char *patterns;             /* outbox.table, for many */
    const char *plugin, *publication; /* the second is NULL for wal2json */
    const char *owed;
    bool adopted;
    const char *system_id;
    int timeline;
};

/* These run in the caller's transaction, if there is one. */

/* Starts the record anew, before the slot is made. */
MUST_CHECK bool state_start_anew(struct db *db, const struct new_state *state, struct error *err);
/* Says that the backlog is listed. From here on the slot answers for every insert. */
MUST_CHECK bool state_set_listed(struct db *db, const char *name, struct error *err);
MUST_CHECK bool state_set_outbox(struct db *db, const char *name, const char *table,
                                 struct error *err);
MUST_CHECK bool state_set_history(struct db *db, const char *name, const char *system_id,
                                  int timeline, struct error *err);
/* Other patterns may count a transaction's rows otherwise, so one that is partly settled is then
 * sent whole again. */
MUST_CHECK bool state_set_patterns(struct db *db, const char *name, const char *patterns,
                                   bool *changed, struct error *err);
/* Records the present role as the one that ran `init`, unless there is one. */
MUST_CHECK bool state_set_init_role(struct db *db, const char *name, struct error *err);
/* With `only_unfinished`, it leaves a record whose backlog is listed. */
MUST_CHECK bool state_delete(struct db *db, const char *name, bool only_unfinished,
                             struct error *err);

/* Begins a transaction that has the row locked and its epoch raised. */
MUST_CHECK bool state_begin_epoch(struct db *db, const char *name, struct error *err);
/* Both fail for a relay that has been replaced, and where the slot may have missed something. */
MUST_CHECK bool state_guard(struct db *db, const struct state *state, struct error *err);
MUST_CHECK bool state_advance(struct db *db, const struct state *state, struct position position,
                              struct error *err);

/* A new SQL condition: the slot's backlog is still to be listed. */
char *state_owes_condition(const char *name);

/* A new SQL condition on a row under the alias `o`: the relay is known to be past its commit. */
char *state_passed_condition(const char *name);
/* Whether a relay holds the slot, and whether all that committed before `lsn` is settled. */
MUST_CHECK bool state_has_passed(struct db *db, const char *name, lsn_t lsn, bool *is_running,
                                 bool *has_passed, struct error *err);

/* A new query for the names of the tables that other slots serve. */
char *state_tables_of_others(const char *name);

/* Whether there is a table walpost.relay at all. */
MUST_CHECK bool state_is_installed(struct db *db, bool *is_installed, struct error *err);
MUST_CHECK bool state_uses_publication(struct db *db, const char *publication, bool *is_used,
                                       struct error *err);

/* An LSN that lies past every commit so far, and that the WAL will soon be flushed beyond. */
MUST_CHECK bool state_now(struct db *db, lsn_t *now, struct error *err);

/* Drops a slot if it exists. It waits a few seconds for a holder that is on its way out. */
MUST_CHECK bool state_drop_slot(struct db *db, const char *name, struct error *err);
