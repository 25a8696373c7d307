/* Reads a stretch of WAL through the SQL decoding functions instead of the stream. The server
 * decodes all of it before it sends any, but with none of the walsender's system calls for each
 * record and message, which take two thirds of a stream's time. No call waits. */
#pragma once

#include "replication/stream.h"

/* Starts as {{.conn = conn}}, on an ordinary non-blocking connection. */
struct bulk_read {
    struct stream stream;
    enum {
        BULK_READ_ASKED,
        BULK_READ_COPYING,
        BULK_READ_COPIED
    } phase;
    bool seen_header;
    uint64_t messages, bytes; /* read so far */
    PGresult *failure;        /* after STREAM_ENDED; NULL where PQerrorMessage() says why */
};

/* Asks for the transactions whose commits start at or after `from` and before `to`, which must be
 * flushed. A `from` of 0 is where `slot` stands, and saves reading the WAL up to it a second time.
 * The server stops early at the first commit after `most_messages`. `slot` is a temporary slot of
 * this connection. Once the answer begins, it stands where the answer ends. False means that the
 * connection is lost. */
bool bulk_read_request(struct bulk_read *bulk_read, const char *slot, lsn_t from, lsn_t to,
                       int32_t most_messages, char *const *options);

/* A new query that moves no slot, for what such an answer would hold: how many messages, their
 * bytes, and the LSN of the last. */
char *bulk_read_sample_query(const char *slot, lsn_t to, int32_t most_messages,
                             char *const *options);

/* As stream_read(). The last message of an answer is a keepalive without an LSN. */
struct stream_message bulk_read_read(struct bulk_read *bulk_read);

void bulk_read_clear(struct bulk_read *bulk_read);
