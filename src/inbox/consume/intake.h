/* Gathers consumed records into batches, and stores each batch with its offsets. */
#pragma once

#include "inbox/store/inbox.h"

#include <librdkafka/rdkafka.h>

struct intake;

/* Borrows both. */
struct intake *intake_new(struct db *db, const struct inbox *inbox);
/* Forgets what was not stored. Call it before the client is destroyed. */
void intake_free(struct intake *intake);

/* Takes the message over. */
void intake_add(struct intake *intake, rd_kafka_message_t *message);
bool intake_is_full(const struct intake *intake);
/* Stores the batch durably. After a failure, only intake_commit() and intake_free() may follow. */
MUST_CHECK bool intake_store(struct intake *intake, struct error *err);
/* Starts to commit to the group the offsets of what was stored. A commit that fails costs only
 * repeats, which are dropped. */
void intake_commit(struct intake *intake, rd_kafka_t *client);
