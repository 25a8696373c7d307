/* Where partitions are read from. Offsets commit with their rows, and in Kafka afterwards. A
 * database that has lost commits has lost their offsets too, so the lower of the two is always
 * safe.
 *
 * The group's offsets also show when a topic was deleted, because Kafka deletes them with it. A
 * fetch does not show it: if the topic is made again, the old position is applied to the new one.
 * One thread at a time. */
#pragma once

#include "inbox/store/inbox.h"
#include "kafka/client.h"

struct offsets;

/* Borrows all three. Free it before the client is destroyed. */
struct offsets *offsets_new(struct db *db, const struct inbox *inbox, rd_kafka_t *client);
void offsets_free(struct offsets *offsets);

/* Sets the offset of each newly assigned partition. */
MUST_CHECK bool offsets_resume(struct offsets *offsets, rd_kafka_topic_partition_list_t *assigned,
                               struct error *err);
void offsets_forget(struct offsets *offsets, const rd_kafka_topic_partition_list_t *revoked);

/* Notes that the batch holds everything up to that message. */
void offsets_advance(struct offsets *offsets, const rd_kafka_message_t *message);
/* Writes the batch's offsets, in the caller's transaction. */
MUST_CHECK bool offsets_save(struct offsets *offsets, struct db *db, struct error *err);
/* Call it when that transaction has committed. */
void offsets_saved(struct offsets *offsets);

/* When offsets_commit() should next be called; INT64_MAX is never. */
int64_t offsets_commit_due_ms(const struct offsets *offsets);
/* Checks that no topic was deleted, then starts to commit the saved offsets to the group. It fails
 * only where one was: then the batch must be dropped, and the group joined again. A commit that
 * gets lost costs only repeats, which are dropped. */
MUST_CHECK bool offsets_commit(struct offsets *offsets, struct error *err);
