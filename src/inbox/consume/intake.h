/* Gathers consumed records into batches, and stores each batch with its offsets. */
#pragma once

#include "inbox/consume/direct.h"
#include "inbox/consume/offsets.h"

struct intake;

/* Borrows all four. `direct` may be NULL. */
struct intake *intake_new(struct db *db, const struct inbox *inbox, struct offsets *offsets,
                          struct direct *direct);
/* Forgets what was not stored. Call it before the client is destroyed. */
void intake_free(struct intake *intake);

/* Takes the message over. */
void intake_add(struct intake *intake, rd_kafka_message_t *message);
bool intake_is_full(const struct intake *intake);
/* Stores the batch durably, and adds to `rejected`. After a failure, only intake_free() may follow.
 */
MUST_CHECK bool intake_store(struct intake *intake, int64_t *rejected, struct error *err);
