/* What the database holds about one relay: its row in walpost.relay, and its slot. */
#pragma once

#include "db/db.h"
#include "replication/slot.h"
#include "replication/window.h"

struct state {
    char name[64]; /* the slot's */
    struct slot slot;
    bool recorded; /* there is a row, from which the rest comes */
    char outbox[272];
    Oid outbox_oid;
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

/* An LSN that lies past every commit so far, and that the WAL will soon be flushed beyond. */
MUST_CHECK bool state_now(struct db *db, lsn_t *now, struct error *err);

/* Drops a slot if it exists. It waits a few seconds for a holder that is on its way out. */
MUST_CHECK bool state_drop_slot(struct db *db, const char *name, struct error *err);
