#include "replication/stream.h"

#include "replication/cursor.h"

#include <endian.h>

static struct stream_message parse(struct slice bytes)
{
    struct cursor cursor = {bytes};
    struct stream_message message = {STREAM_MALFORMED};
    uint64_t kind = cursor_number(&cursor, 1);
    if (kind == 'w') {
        cursor_bytes(&cursor, 8 + 8); /* a change's LSN, which is neither ordered nor unique */
        message = (struct stream_message){STREAM_DATA, .sent_us = cursor_time(&cursor)};
        message.data = cursor.rest;
    } else if (kind == 'k') {
        message = (struct stream_message){STREAM_KEEPALIVE, .lsn = cursor_number(&cursor, 8)};
        message.sent_us = cursor_time(&cursor);
        message.wants_reply = cursor_number(&cursor, 1);
    }
    return cursor.failed ? (struct stream_message){STREAM_MALFORMED} : message;
}

struct stream_message stream_read(struct stream *stream)
{
    stream_clear(stream);
    int size = PQgetCopyData(stream->conn, &stream->buffer, 1);
    if (size == 0)
        size = PQconsumeInput(stream->conn) ? PQgetCopyData(stream->conn, &stream->buffer, 1) : -2;
    if (size <= 0)
        return (struct stream_message){size == 0 ? STREAM_EMPTY : STREAM_ENDED};
    return parse((struct slice){stream->buffer, (size_t)size});
}

bool stream_send_status(struct stream *stream, lsn_t confirmed, int64_t now_us, bool wants_reply)
{
    /* Written, flushed, applied, and the time. */
    const uint64_t fields[] = {htobe64(confirmed), htobe64(confirmed), htobe64(confirmed),
                               htobe64((uint64_t)(now_us - POSTGRES_EPOCH_US))};
    char message[1 + sizeof fields + 1] = {'r'};
    memcpy(message + 1, fields, sizeof fields);
    message[1 + sizeof fields] = (char)wants_reply;
    return PQputCopyData(stream->conn, message, sizeof message) >= 0 && PQflush(stream->conn) >= 0;
}

void stream_clear(struct stream *stream)
{
    PQfreemem(stream->buffer);
    stream->buffer = NULL;
}
