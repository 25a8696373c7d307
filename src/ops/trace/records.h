/* Looks for records in Kafka, within bounds. It joins no group and leaves out aborted records. One
 * thread at a time. */
#pragma once

#include "format/format.h"

struct reader;

/* It reads records as the pipeline's relay writes them, or else as its inbox reads them. */
struct reader *reader_open(const struct config *config, bool as_relay, int timeout_ms,
                           struct error *err);
void reader_close(struct reader *reader);

/* The topics that the login may see, but for Kafka's own. The reader owns the names. */
GPtrArray *reader_topics(const struct reader *reader);

/* It lasts for the call of `found`. */
struct found_record {
    const struct record *record;
    int64_t offset;
    const struct received *event;
    bool is_unstable; /* it is behind the start of a transaction that is still open */
};

struct record_query {
    const GPtrArray *topics;
    /* It finds the first record with that id and source, or else all with that key. */
    const char *id, *source, *key;
    /* These say where to start. */
    struct slice record_key; /* chooses the partition; may be NULL */
    int32_t partition;       /* with the offset, where the record is known to be; else -1 */
    int64_t offset;
    int64_t from_us;     /* the record's time, or a little before; 0 is unknown */
    bool only_from_then; /* else it also looks before that time, and at the newest records */

    void (*found)(void *context, const struct found_record *record);
    void *context;
};

struct record_result {
    int64_t read, found;
    int partitions;      /* 0 where the topics do not exist */
    bool is_cut_short;   /* it did not read all that the query was about */
    bool may_be_deleted; /* Kafka has deleted records from that time */
};

MUST_CHECK bool reader_search(struct reader *reader, const struct record_query *query,
                              struct record_result *result, struct error *err);
