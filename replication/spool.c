#include "replication/spool.h"

#include "replication/cursor.h"
#include "replication/quote.h"

enum {
    COPY_HEADER_BYTES = 19,
    COPY_TRAILER = 0xffff,
};

bool spool_request(struct spool *spool, const char *slot, lsn_t from, lsn_t to,
                   char *const *options)
{
    g_autofree char *name = quote_with("'", slot);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(
        sql,
        "COPY (SELECT data FROM pg_replication_slot_advance(%1$s, (SELECT greatest('%2$s',"
        " confirmed_flush_lsn) FROM pg_replication_slots WHERE slot_name = %1$s)) moved,"
        " pg_logical_slot_get_binary_changes(moved.slot_name, '%3$s', NULL",
        name, lsn_text(from).text, lsn_text(to).text);
    for (; *options; options++) {
        g_autofree char *literal = quote_with("'", *options);
        g_string_append_printf(sql, ", %s", literal);
    }
    g_string_append(sql, ")) TO STDOUT (FORMAT binary)");
    spool_clear(spool);
    *spool = (struct spool){spool->stream, to};
    return PQsendQuery(spool->stream.conn, sql->str);
}

/* Each message of a COPY is one row. The first has the header before it. */
static struct stream_message parse_row(struct spool *spool, struct slice bytes)
{
    struct cursor cursor = {bytes};
    if (!spool->seen_header)
        cursor_bytes(&cursor, COPY_HEADER_BYTES);
    spool->seen_header = true;
    if (cursor_number(&cursor, 2) == COPY_TRAILER)
        return (struct stream_message){STREAM_EMPTY};
    struct slice data = cursor_bytes(&cursor, cursor_number(&cursor, 4));
    return (struct stream_message){cursor.failed ? STREAM_MALFORMED : STREAM_DATA, data};
}

/* What libpq can make of the input that it holds. */
static struct stream_message take(struct spool *spool)
{
    PGconn *conn = spool->stream.conn;
    for (;;) {
        if (spool->phase == SPOOL_COPYING) {
            stream_clear(&spool->stream);
            int size = PQgetCopyData(conn, &spool->stream.buffer, 1);
            if (size == 0)
                return (struct stream_message){STREAM_EMPTY};
            if (size < 0) {
                spool->phase = SPOOL_COPIED;
                continue;
            }
            struct stream_message row =
                parse_row(spool, (struct slice){spool->stream.buffer, (size_t)size});
            if (row.event != STREAM_EMPTY)
                return row;
            continue;
        }
        if (PQisBusy(conn))
            return (struct stream_message){STREAM_EMPTY};
        PGresult *result = PQgetResult(conn);
        /* Only a statement that has ended well shows that the stretch is whole. */
        if (!result && spool->phase == SPOOL_COPIED && PQstatus(conn) == CONNECTION_OK)
            return (struct stream_message){STREAM_KEEPALIVE, .lsn = spool->end_lsn};
        ExecStatusType status = PQresultStatus(result);
        if (status != (spool->phase == SPOOL_ASKED ? PGRES_COPY_OUT : PGRES_COMMAND_OK)) {
            spool->failure = result;
            return (struct stream_message){STREAM_ENDED};
        }
        if (status == PGRES_COPY_OUT)
            spool->phase = SPOOL_COPYING;
        PQclear(result);
    }
}

struct stream_message spool_read(struct spool *spool)
{
    struct stream_message message = take(spool);
    if (message.event != STREAM_EMPTY)
        return message;
    return PQconsumeInput(spool->stream.conn) ? take(spool) : (struct stream_message){STREAM_ENDED};
}

void spool_clear(struct spool *spool)
{
    stream_clear(&spool->stream);
    g_clear_pointer(&spool->failure, PQclear);
}
