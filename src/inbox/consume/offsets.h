/* Where partitions are read from. Offsets commit with their rows, and in Kafka afterwards. A
 * database that has lost commits has lost their offsets too, so the lower of the two is always
 * safe. */
#pragma once

#include "inbox/store/inbox.h"

#include <librdkafka/rdkafka.h>

/* Notes in `next` that everything up to that message is taken. */
void offsets_advance(rd_kafka_topic_partition_list_t *next, const rd_kafka_message_t *message);
/* Writes them, in the caller's transaction. */
MUST_CHECK bool offsets_save(struct db *db, const struct inbox *inbox,
                             const rd_kafka_topic_partition_list_t *next, struct error *err);
/* Sets the offset of each newly assigned partition. */
MUST_CHECK bool offsets_resume(struct db *db, const struct inbox *inbox, rd_kafka_t *client,
                               rd_kafka_topic_partition_list_t *assigned, struct error *err);
