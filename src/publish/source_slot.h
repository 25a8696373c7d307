/* The source that streams from a logical replication slot. */
#pragma once

#include "publish/decoding.h"

/* Starts streaming on `replication`, which it borrows and which takes no statement from then on.
 * `db` is for reading the catalogue now. A slot in use fails it with SQLSTATE 55006. */
struct source *source_slot_open(struct db *replication, struct db *db, const struct slot_plan *plan,
                                struct error *err);

/* Makes it the relay's own stream, which resumes after `start` and has `record` write down each
 * position, as source.record does. While it runs far behind, it ends every few seconds between two
 * transactions, and can then be run again. */
void source_slot_resume(struct source *source, struct position start, record_fn *record,
                        void *context);

/* Keeps the stream alive, also while nothing is pulled. Call it about once a second. */
MUST_CHECK bool source_slot_tend(struct source *source, struct error *err);

struct decoding *source_slot_decoding(struct source *source);
/* What the server has been told that it may forget. */
lsn_t source_slot_confirmed(const struct source *source);
/* Whether it failed because the server fell silent. */
bool source_slot_stalled(const struct source *source);
