/* A connection for catching up, and the temporary copy of the relay's slot that it decodes on. One
 * thread at a time. */
#pragma once

#include "publish/catch_up_rules.h"
#include "publish/decoding.h"
#include "replication/bulk_read.h"

struct slot_copy {
    struct db *db;
    char slot[64];
    struct bulk_read bulk_read;
    lsn_t asked_lsn; /* the end of the stretch that it was last asked for */
};

/* Connects a zeroed `copy`, which slot_copy_clear() empties also after a failure. It has no slot
 * until slot_copy_make() or slot_copy_renew() makes one. */
MUST_CHECK bool slot_copy_connect(struct slot_copy *copy, struct decoding *decoding,
                                  struct publisher *publisher, struct error *err);
void slot_copy_clear(struct slot_copy *copy);

/* Copies the slot `original`, which must not be past `lsn`, and moves the copy there. */
MUST_CHECK bool slot_copy_make(struct slot_copy *copy, const char *original, lsn_t lsn,
                               struct error *err);

/* Replaces the copy's slot with a copy of `original`. That reads no WAL, where moving it would. */
MUST_CHECK bool slot_copy_renew(struct slot_copy *copy, const char *original, struct error *err);

/* Decodes a little WAL from `lsn`, where the copy stands and stays. */
MUST_CHECK bool slot_copy_sample(struct slot_copy *copy, lsn_t lsn, char *const *options,
                                 struct catch_up_sample *sample, struct error *err);

/* Asks on `db` where the copy stands, and fills in the bytes that are read again and spilled. */
MUST_CHECK bool slot_copy_look(const struct slot_copy *copy, struct db *db, lsn_t *lsn,
                               struct catch_up_facts *facts, struct error *err);
