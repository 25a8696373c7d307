/* The librdkafka client of the inbox's consumer group: its settings, joining and leaving. */
#pragma once

#include "kafka/client.h"

/* With `until_idle`, the client reports the end of each partition. */
rd_kafka_conf_t *group_conf_new(const struct config *config, bool until_idle, struct error *err);

/* Makes the client, which takes `conf` over, and subscribes it to inbox.topics. All its callbacks
 * run inside rd_kafka_consumer_poll(). */
rd_kafka_t *group_join(const struct config *config, rd_kafka_conf_t *conf,
                       struct token_renewal **renewal, struct error *err);

/* Carries out a rebalance that adds those partitions or takes them away. */
void group_assign(rd_kafka_t *client, rd_kafka_topic_partition_list_t *partitions, bool adding);

/* Tells the group, so that the partitions are handed on at once, and destroys the client. It waits
 * a few seconds at most, and less unless `brokers_answer`. */
void group_leave(rd_kafka_t *client, struct token_renewal *renewal, bool brokers_answer);

/* Before 2.2, librdkafka stops fetching for a second once its queue is full. */
static inline bool group_fetcher_pauses(void)
{
    return rd_kafka_version() < 0x02020000;
}
