/* An event, and the Kafka record that stands for it. Both only borrow their bytes. */
#pragma once

#include "format/time_format.h"
#include "replication/lsn.h"
#include "replication/slice.h"

struct header {
    struct slice name, value;
};

/* Where an event came from. The numbers are 0 for a row that was read from a table. */
struct origin {
    lsn_t commit_lsn;
    int64_t commit_us; /* since 1970 */
    uint32_t xid;
    bool live; /* just committed, so that its delay matters more than the size of its batch */
};

struct outbox;

struct event {
    const struct outbox *outbox;
    struct slice id; /* never NULL */
    struct slice type, key, source;
    struct slice topic;   /* NULL where the format routes, or the sink needs none */
    struct slice payload; /* of a bytea column, its bytes */
    struct slice time;    /* the time column as PostgreSQL prints it */
    const struct time_format *time_format; /* how to read `time` */
    struct header *headers;                /* from outbox.headers and headers_column */
    size_t header_count;
    struct origin origin;
    /* Every column, in the table's order, as PostgreSQL prints it: ISO dates, UTC, hex bytea. */
    const struct slice *row;
};

struct record {
    struct slice topic, key, value;
    struct header *headers;
    size_t header_count;
    int32_t partition;    /* -1 lets the key choose */
    int64_t timestamp_ms; /* 0 is the time of sending */
};

/* What the inbox takes from a record. Whatever the record does not say is NULL. */
struct received {
    struct slice id, type, source, key, payload;
    struct header *headers;
    size_t header_count;
};

/* The value of the last header of that name, or NULL. */
static inline struct slice record_header(const struct record *record, const char *name)
{
    for (size_t i = record->header_count; i > 0; i--) {
        if (slice_is(record->headers[i - 1].name, name))
            return record->headers[i - 1].value;
    }
    return (struct slice){0};
}
