/* Reads a stretch of WAL through the SQL decoding functions instead of the stream. The server
 * decodes all of it before it sends any, but with none of the walsender's system calls for each
 * record and message, which take two thirds of a stream's time. No call waits. */
#pragma once

#include "replication/stream.h"

/* Starts as {{.conn = conn}}, on an ordinary non-blocking connection. */
struct bulk_read {
    struct stream stream;
    lsn_t end_lsn;
    enum {
        BULK_READ_ASKED,
        BULK_READ_COPYING,
        BULK_READ_COPIED
    } phase;
    bool seen_header;
    int32_t most_messages;
    uint64_t messages, bytes; /* read so far */
    PGresult *failure;        /* after STREAM_ENDED; NULL where PQerrorMessage() says why */
};

/* Asks for the transactions whose commits start in [from, to), and moves `slot` to the end of the
 * record at `to`. So that must be a slot to throw away, which only an earlier request has taken
 * past `from`, and `to` must be flushed. The server stops early at the first commit after
 * `most_messages`. False means that the connection is lost. */
bool bulk_read_request(struct bulk_read *bulk_read, const char *slot, lsn_t from, lsn_t to,
                       int32_t most_messages, char *const *options);

/* After the keepalive: false where the server may have stopped early. That keepalive then says
 * nothing about the position, and the same request, made again, brings the rest. */
static inline bool bulk_read_is_whole(const struct bulk_read *bulk_read)
{
    return bulk_read->messages < (uint64_t)bulk_read->most_messages;
}

/* As stream_read(). The last message of a stretch is a keepalive for its end. */
struct stream_message bulk_read_read(struct bulk_read *bulk_read);

void bulk_read_clear(struct bulk_read *bulk_read);
