#include "replication/bulk_read.h"

#include "replication/cursor.h"
#include "replication/quote.h"

enum {
    COPY_HEADER_BYTES = 19,
    COPY_TRAILER = 0xffff,
};

static void append_arguments(GString *sql, const char *slot, lsn_t to, int32_t most_messages,
                             char *const *options)
{
    g_autofree char *name = quote_with("'", slot);
    g_string_append_printf(sql, "(%s, '%s', %d", name, lsn_text(to).text, most_messages);
    for (; *options; options++) {
        g_autofree char *literal = quote_with("'", *options);
        g_string_append_printf(sql, ", %s", literal);
    }
    g_string_append_c(sql, ')');
}

char *bulk_read_sample_query(const char *slot, lsn_t to, int32_t most_messages,
                             char *const *options)
{
    GString *sql = g_string_new("SELECT count(*), sum(octet_length(data)), max(lsn)"
                                " FROM pg_logical_slot_peek_binary_changes");
    append_arguments(sql, slot, to, most_messages, options);
    return g_string_free(sql, FALSE);
}

bool bulk_read_request(struct bulk_read *bulk_read, const char *slot, lsn_t from, lsn_t to,
                       int32_t most_messages, char *const *options)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    if (from) {
        g_autofree char *name = quote_with("'", slot);
        g_string_printf(sql, "SELECT pg_replication_slot_advance(%s, '%s');", name,
                        lsn_text(from).text);
    }
    g_string_append(sql, "COPY (SELECT data FROM pg_logical_slot_get_binary_changes");
    append_arguments(sql, slot, to, most_messages, options);
    g_string_append(sql, ") TO STDOUT (FORMAT binary)");
    bulk_read_clear(bulk_read);
    *bulk_read = (struct bulk_read){bulk_read->stream};
    return PQsendQuery(bulk_read->stream.conn, sql->str);
}

/* Each message of a COPY is one row. The first has the header before it. */
static struct stream_message parse_row(struct bulk_read *bulk_read, struct slice bytes)
{
    struct cursor cursor = {bytes};
    if (!bulk_read->seen_header)
        cursor_bytes(&cursor, COPY_HEADER_BYTES);
    bulk_read->seen_header = true;
    if (cursor_number(&cursor, 2) == COPY_TRAILER)
        return (struct stream_message){STREAM_EMPTY};
    struct slice data = cursor_bytes(&cursor, cursor_number(&cursor, 4));
    bulk_read->messages++;
    bulk_read->bytes += data.size;
    return (struct stream_message){cursor.failed ? STREAM_MALFORMED : STREAM_DATA, data};
}

/* What libpq can make of the input that it holds. */
static struct stream_message take(struct bulk_read *bulk_read)
{
    PGconn *conn = bulk_read->stream.conn;
    for (;;) {
        if (bulk_read->phase == BULK_READ_COPYING) {
            stream_clear(&bulk_read->stream);
            int size = PQgetCopyData(conn, &bulk_read->stream.buffer, 1);
            if (size == 0)
                return (struct stream_message){STREAM_EMPTY};
            if (size < 0) {
                bulk_read->phase = BULK_READ_COPIED;
                continue;
            }
            struct stream_message row =
                parse_row(bulk_read, (struct slice){bulk_read->stream.buffer, (size_t)size});
            if (row.event != STREAM_EMPTY)
                return row;
            continue;
        }
        if (PQisBusy(conn))
            return (struct stream_message){STREAM_EMPTY};
        PGresult *result = PQgetResult(conn);
        /* Only a statement that has ended well shows that the stretch is whole. */
        if (!result && bulk_read->phase == BULK_READ_COPIED && PQstatus(conn) == CONNECTION_OK)
            return (struct stream_message){STREAM_KEEPALIVE};
        ExecStatusType status = PQresultStatus(result);
        bool is_expected = bulk_read->phase == BULK_READ_ASKED
                               ? status == PGRES_TUPLES_OK || status == PGRES_COPY_OUT
                               : status == PGRES_COMMAND_OK;
        if (!is_expected) {
            bulk_read->failure = result;
            return (struct stream_message){STREAM_ENDED};
        }
        if (status == PGRES_COPY_OUT)
            bulk_read->phase = BULK_READ_COPYING;
        PQclear(result);
    }
}

struct stream_message bulk_read_read(struct bulk_read *bulk_read)
{
    struct stream_message message = take(bulk_read);
    if (message.event != STREAM_EMPTY)
        return message;
    return PQconsumeInput(bulk_read->stream.conn) ? take(bulk_read)
                                                  : (struct stream_message){STREAM_ENDED};
}

void bulk_read_clear(struct bulk_read *bulk_read)
{
    stream_clear(&bulk_read->stream);
    g_clear_pointer(&bulk_read->failure, PQclear);
}
