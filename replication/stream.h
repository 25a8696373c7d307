/* The streaming protocol, on a non-blocking libpq connection on which slot_start_command() has
 * succeeded. No call waits. One thread at a time. */
#pragma once

#include "replication/lsn.h"
#include "replication/slice.h"

#include <libpq-fe.h>

enum stream_event {
    STREAM_DATA,      /* a message of the output plugin */
    STREAM_KEEPALIVE, /* everything that ends at or before `lsn` has been sent */
    STREAM_EMPTY,     /* wait until the socket is readable */
    STREAM_ENDED,     /* PQgetResult() or PQerrorMessage() says why */
    STREAM_MALFORMED,
};

struct stream_message {
    enum stream_event event;
    struct slice data; /* lasts until the next stream_read() or stream_clear() */
    lsn_t lsn;
    int64_t sent_us; /* by the server's clock, since 1970 */
    bool wants_reply;
};

/* Starts as {.conn = conn}. */
struct stream {
    PGconn *conn;
    char *buffer;
};

/* Takes from the socket only when libpq holds no whole message. So a caller that stops reading
 * holds the server back, and nothing piles up in between. */
struct stream_message stream_read(struct stream *stream);

/* Lets the server forget everything before `confirmed`; 0 confirms nothing. Also shows that the
 * client is alive. False means that the connection is lost. */
bool stream_send_status(struct stream *stream, lsn_t confirmed, int64_t now_us, bool wants_reply);

/* Frees the last message. The connection stays the caller's. */
void stream_clear(struct stream *stream);
