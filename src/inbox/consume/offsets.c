#include "inbox/consume/offsets.h"

#include "base/clock.h"
#include "base/text.h"
#include "db/sql.h"

enum {
    RESUME_TIMEOUT_MS = 10000,
    CHECK_TIMEOUT_MS = 2000,
    COMMIT_INTERVAL_MS = 200,
    IDLE_CHECK_INTERVAL_MS = 5000,
};

/* The metadata of walpost's commits. It tells them from those of a consumer that it replaced. */
static const char own_mark[] = "walpost";

struct offsets {
    struct db *db;
    const struct inbox *inbox;
    rd_kafka_t *client;
    rd_kafka_topic_partition_list_t *in_batch;
    rd_kafka_topic_partition_list_t *saved;    /* in the database, and not yet in the group */
    rd_kafka_topic_partition_list_t *in_group; /* the partitions that the group has offsets for */
    int64_t checked_ms;
};

struct offsets *offsets_new(struct db *db, const struct inbox *inbox, rd_kafka_t *client)
{
    struct offsets *offsets = g_new(struct offsets, 1);
    *offsets = (struct offsets){
        .db = db,
        .inbox = inbox,
        .client = client,
        .in_batch = rd_kafka_topic_partition_list_new(0),
        .saved = rd_kafka_topic_partition_list_new(0),
        .in_group = rd_kafka_topic_partition_list_new(0),
    };
    return offsets;
}

void offsets_free(struct offsets *offsets)
{
    rd_kafka_topic_partition_list_destroy(offsets->in_batch);
    rd_kafka_topic_partition_list_destroy(offsets->saved);
    rd_kafka_topic_partition_list_destroy(offsets->in_group);
    g_free(offsets);
}

static void set_offset(rd_kafka_topic_partition_list_t *list, const char *topic, int32_t partition,
                       int64_t offset)
{
    rd_kafka_topic_partition_t *entry = rd_kafka_topic_partition_list_find(list, topic, partition);
    if (!entry) {
        entry = rd_kafka_topic_partition_list_add(list, topic, partition);
        entry->metadata = strdup(own_mark);
        entry->metadata_size = strlen(own_mark);
    }
    entry->offset = offset;
}

static void move_offsets(rd_kafka_topic_partition_list_t *from, rd_kafka_topic_partition_list_t *to)
{
    while (from->cnt > 0) {
        const rd_kafka_topic_partition_t *last = &from->elems[from->cnt - 1];
        set_offset(to, last->topic, last->partition, last->offset);
        rd_kafka_topic_partition_list_del_by_idx(from, from->cnt - 1);
    }
}

void offsets_advance(struct offsets *offsets, const rd_kafka_message_t *message)
{
    set_offset(offsets->in_batch, rd_kafka_topic_name(message->rkt), message->partition,
               message->offset + 1);
}

static bool write_offsets(const struct offsets *offsets, struct db *db,
                          const rd_kafka_topic_partition_list_t *list, struct error *err)
{
    g_autoptr(GString) topics = g_string_new("{}");
    g_autoptr(GString) partitions = g_string_new("{}");
    g_autoptr(GString) numbers = g_string_new("{}");
    for (int i = 0; i < list->cnt; i++) {
        sql_array_add(topics, slice_of(list->elems[i].topic));
        sql_array_add(partitions, slice_of(number_text(list->elems[i].partition).text));
        sql_array_add(numbers, slice_of(number_text(list->elems[i].offset).text));
    }
    return db_exec(db, err,
                   "INSERT INTO walpost.inbox_offset"
                   " SELECT $1, $2, * FROM unnest($3::text[], $4::integer[], $5::bigint[])"
                   " ON CONFLICT (inbox, consumer_group, topic, kafka_partition)"
                   " DO UPDATE SET next_offset = excluded.next_offset",
                   offsets->inbox->name, offsets->inbox->config->inbox.group, topics->str,
                   partitions->str, numbers->str);
}

bool offsets_save(struct offsets *offsets, struct db *db, struct error *err)
{
    return write_offsets(offsets, db, offsets->in_batch, err);
}

void offsets_saved(struct offsets *offsets)
{
    move_offsets(offsets->in_batch, offsets->saved);
}

/* `stored` is negative where the database has no offset. */
static int64_t choose_start(const rd_kafka_topic_partition_t *committed, int64_t stored)
{
    /* Kafka forgets a deleted topic's offsets, and the stored one would skip into the new topic. */
    if (committed->offset < 0) {
        if (stored > 0)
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

/* Gives partitions that the group has no offset for their first one, so that a deletion shows from
 * the start. One whose leader is away gets it with its first records instead. */
static bool save_first_offsets(struct offsets *offsets, rd_kafka_topic_partition_list_t *firsts,
                               struct error *err)
{
    if (firsts->cnt == 0 || rd_kafka_offsets_for_times(offsets->client, firsts, CHECK_TIMEOUT_MS))
        return true;
    for (int i = firsts->cnt - 1; i >= 0; i--) {
        if (firsts->elems[i].err || firsts->elems[i].offset < 0)
            rd_kafka_topic_partition_list_del_by_idx(firsts, i);
    }
    if (!write_offsets(offsets, offsets->db, firsts, err))
        return false;
    move_offsets(firsts, offsets->saved);
    return true;
}

bool offsets_resume(struct offsets *offsets, rd_kafka_topic_partition_list_t *assigned,
                    struct error *err)
{
    if (assigned->cnt == 0)
        return true;
    rd_kafka_resp_err_t code = rd_kafka_committed(offsets->client, assigned, RESUME_TIMEOUT_MS);
    for (int i = 0; i < assigned->cnt && !code; i++)
        code = assigned->elems[i].err;
    if (code) {
        kafka_explain(code, NULL, err);
        return FAIL_PREFIX(err, "could not read the group's offsets");
    }
    g_autoptr(PGresult) rows =
        db_query(offsets->db, err,
                 "SELECT topic, kafka_partition, next_offset FROM walpost.inbox_offset"
                 " WHERE inbox = $1 AND consumer_group = $2",
                 offsets->inbox->name, offsets->inbox->config->inbox.group);
    if (!rows)
        return false;
    g_autoptr(rd_kafka_topic_partition_list_t) firsts = rd_kafka_topic_partition_list_new(0);
    for (int i = 0; i < assigned->cnt; i++) {
        rd_kafka_topic_partition_t *partition = &assigned->elems[i];
        set_offset(partition->offset < 0 ? firsts : offsets->in_group, partition->topic,
                   partition->partition, RD_KAFKA_OFFSET_BEGINNING);
        partition->offset = choose_start(partition, find_stored(rows, partition));
    }
    offsets->checked_ms = 0;
    return save_first_offsets(offsets, firsts, err);
}

void offsets_forget(struct offsets *offsets, const rd_kafka_topic_partition_list_t *revoked)
{
    for (int i = 0; i < revoked->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &revoked->elems[i];
        rd_kafka_topic_partition_list_del(offsets->saved, each->topic, each->partition);
        rd_kafka_topic_partition_list_del(offsets->in_group, each->topic, each->partition);
    }
}

int64_t offsets_commit_due_ms(const struct offsets *offsets)
{
    if (offsets->in_batch->cnt > 0 || offsets->saved->cnt > 0)
        return offsets->checked_ms + COMMIT_INTERVAL_MS;
    return offsets->in_group->cnt > 0 ? offsets->checked_ms + IDLE_CHECK_INTERVAL_MS : INT64_MAX;
}

bool offsets_commit(struct offsets *offsets, struct error *err)
{
    g_autoptr(rd_kafka_topic_partition_list_t) now =
        rd_kafka_topic_partition_list_copy(offsets->in_group);
    if (now->cnt > 0 && rd_kafka_committed(offsets->client, now, CHECK_TIMEOUT_MS)) {
        /* A commit now could hide a deletion. Records are stored meanwhile. */
        offsets->checked_ms = clock_ms() + CHECK_TIMEOUT_MS;
        return true;
    }
    offsets->checked_ms = clock_ms();
    for (int i = 0; i < now->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &now->elems[i];
        bool unknown = each->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        if (unknown || (!each->err && each->offset < 0))
            return FAIL(err, ERROR_TRANSIENT,
                        "the group has lost its offsets for topic \"%s\", as when that is deleted",
                        each->topic);
    }
    if (offsets->saved->cnt > 0)
        rd_kafka_commit(offsets->client, offsets->saved, true);
    move_offsets(offsets->saved, offsets->in_group);
    return true;
}
