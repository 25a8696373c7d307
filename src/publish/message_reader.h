/* Picks a pipeline's own logical messages out of all that a slot shows, and offers their events.
 * One thread at a time. */
#pragma once

#include "outbox/outboxes.h"
#include "publish/source.h"
#include "replication/decoder.h"

struct message_reader;

/* Borrows `outboxes`, which has messages, and asks for them in `plan`. */
struct message_reader *message_reader_new(struct db *db, const struct outboxes *outboxes,
                                          struct decoder_plan *plan, struct error *err);
void message_reader_free(struct message_reader *self);

/* The outbox of a message with that prefix whose record ends at `lsn`, or NULL where it is
 * another's. */
const struct outbox *message_reader_find(const struct message_reader *self, struct slice prefix,
                                         lsn_t lsn);

/* A message that is no event is refused, with its content as the payload and no id. */
void message_reader_offer(struct message_reader *self, struct publisher *publisher,
                          const struct outbox *outbox, const struct logical_message *message,
                          struct origin origin);
