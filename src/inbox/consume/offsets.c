#include "inbox/consume/offsets.h"

#include "base/text.h"
#include "db/sql.h"
#include "kafka/client.h"

enum {
    FETCH_TIMEOUT_MS = 10000
};

/* The metadata of walpost's commits. It tells them from those of a consumer that it replaced. */
static const char own_mark[] = "walpost";

void offsets_advance(rd_kafka_topic_partition_list_t *next, const rd_kafka_message_t *message)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    rd_kafka_topic_partition_t *entry =
        rd_kafka_topic_partition_list_find(next, topic, message->partition);
    if (!entry) {
        entry = rd_kafka_topic_partition_list_add(next, topic, message->partition);
        entry->metadata = strdup(own_mark);
        entry->metadata_size = strlen(own_mark);
    }
    entry->offset = message->offset + 1;
}

bool offsets_save(struct db *db, const struct inbox *inbox,
                  const rd_kafka_topic_partition_list_t *next, struct error *err)
{
    g_autoptr(GString) topics = g_string_new("{}");
    g_autoptr(GString) partitions = g_string_new("{}");
    g_autoptr(GString) offsets = g_string_new("{}");
    for (int i = 0; i < next->cnt; i++) {
        sql_array_add(topics, slice_of(next->elems[i].topic));
        sql_array_add(partitions, slice_of(number_text(next->elems[i].partition).text));
        sql_array_add(offsets, slice_of(number_text(next->elems[i].offset).text));
    }
    return db_exec(db, err,
                   "INSERT INTO walpost.inbox_offset"
                   " SELECT $1, $2, * FROM unnest($3::text[], $4::integer[], $5::bigint[])"
                   " ON CONFLICT (inbox, consumer_group, topic, kafka_partition)"
                   " DO UPDATE SET next_offset = excluded.next_offset",
                   inbox->name, inbox->config->inbox.group, topics->str, partitions->str,
                   offsets->str);
}

/* `stored` is negative where the database has no offset. */
static int64_t choose_start(const rd_kafka_topic_partition_t *committed, int64_t stored)
{
    /* Kafka forgets a deleted topic's offsets, and the stored one would skip into the new topic. */
    if (committed->offset < 0) {
        if (stored >= 0)
            log_warning("the group has no offset for \"%s\" partition %d, so it is read again from "
                        "the start",
                        committed->topic, committed->partition);
        return RD_KAFKA_OFFSET_BEGINNING;
    }
    bool own = slice_is((struct slice){committed->metadata, committed->metadata_size}, own_mark);
    if (stored >= committed->offset || (stored < 0 && !own))
        return committed->offset;
    log_warning("group offset %s of \"%s\" partition %d is ahead of the database, so it is read "
                "again from %s",
                number_text(committed->offset).text, committed->topic, committed->partition,
                stored < 0 ? "the start" : number_text(stored).text);
    return stored < 0 ? RD_KAFKA_OFFSET_BEGINNING : stored;
}

static int64_t find_stored(const PGresult *rows, const rd_kafka_topic_partition_t *wanted)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        if (strcmp(db_text(rows, row, 0), wanted->topic) == 0 &&
            db_number(rows, row, 1) == wanted->partition)
            return db_number(rows, row, 2);
    }
    return -1;
}

bool offsets_resume(struct db *db, const struct inbox *inbox, rd_kafka_t *client,
                    rd_kafka_topic_partition_list_t *assigned, struct error *err)
{
    if (assigned->cnt == 0)
        return true;
    rd_kafka_resp_err_t code = rd_kafka_committed(client, assigned, FETCH_TIMEOUT_MS);
    for (int i = 0; i < assigned->cnt && !code; i++)
        code = assigned->elems[i].err;
    if (code) {
        kafka_explain(code, NULL, err);
        return FAIL_PREFIX(err, "could not read the group's offsets");
    }
    g_autoptr(PGresult) rows =
        db_query(db, err,
                 "SELECT topic, kafka_partition, next_offset FROM walpost.inbox_offset"
                 " WHERE inbox = $1 AND consumer_group = $2",
                 inbox->name, inbox->config->inbox.group);
    for (int i = 0; rows && i < assigned->cnt; i++) {
        rd_kafka_topic_partition_t *partition = &assigned->elems[i];
        partition->offset = choose_start(partition, find_stored(rows, partition));
    }
    return rows != NULL;
}
