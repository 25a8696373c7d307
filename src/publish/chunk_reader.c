#include "publish/chunk_reader.h"

#include "base/thread.h"
#include "publish/chunks.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    TYPE_TEXT_ARRAY = 1009,
    TYPE_TID_ARRAY = 1010,
    STATEMENT_MS = 120000,
};

/* The cursor's columns. It is read in binary, so that the server need not print and parse the
 * arrays, and so it gives its numbers as text. */
enum {
    IDS,
    CTIDS,
    NUMBER,
    SIZE,
    TOTAL,
    TABLE_OID,
};

struct chunk_reader {
    struct db *db;
    const struct outboxes *outboxes; /* NULL where all chunks are of one table */
    const struct charset *charset;
    const struct outbox *outbox;
    char *by_id, *by_ctid; /* its queries; the second may be NULL */
    GThread *thread;
    sem_t wanted;
    int fd;
    atomic_bool is_ready, is_quitting;
    /* The thread's, unless `is_ready`. */
    enum pull pulled;
    struct chunk chunk;
    struct error failure;
};

/* `rows` is as in struct table_plan. */
static void turn_to(struct chunk_reader *self, const struct outbox *outbox, const char *rows)
{
    g_autofree char *by_id = rows ? g_strdup(rows) : chunks_rows_query(outbox);
    /* A ctid does not say which partition it is of. */
    g_autofree char *by_ctid =
        rows || outbox->table->partitioned ? NULL : chunks_unmoved_rows_query(outbox);
    g_free(self->by_id);
    g_free(self->by_ctid);
    self->outbox = outbox;
    self->by_id = charset_encode(self->charset, by_id);
    self->by_ctid = by_ctid ? charset_encode(self->charset, by_ctid) : NULL;
}

static bool turn_to_table(struct chunk_reader *self, Oid oid, struct error *err)
{
    const struct outbox *outbox = outboxes_by_oid(self->outboxes, oid);
    if (!outbox)
        return FAIL(err, ERROR_TRANSIENT, "the table with OID %u is no outbox", oid);
    if (outbox != self->outbox)
        turn_to(self, outbox, NULL);
    return true;
}

static PGresult *query_rows(struct db *db, const char *sql, const PGresult *listed,
                            struct error *err)
{
    const Oid types[] = {TYPE_TEXT_ARRAY, TYPE_TID_ARRAY};
    const char *values[] = {db_text(listed, 0, IDS), db_text(listed, 0, CTIDS)};
    const int lengths[] = {PQgetlength(listed, 0, IDS), PQgetlength(listed, 0, CTIDS)};
    const int binary[] = {true, true};
    return db_finish(db, PQsendQueryParams(db->conn, sql, 2, types, values, lengths, binary, false),
                     err);
}

/* An UPDATE or a VACUUM FULL moves rows, and only their ids then find them. */
static PGresult *read_rows(struct chunk_reader *self, const PGresult *listed, struct error *err)
{
    if (self->by_ctid && db_text(listed, 0, CTIDS)) {
        PGresult *rows = query_rows(self->db, self->by_ctid, listed, err);
        if (!rows || PQntuples(rows) == db_number(listed, 0, SIZE))
            return rows;
        PQclear(rows);
    }
    return query_rows(self->db, self->by_id, listed, err);
}

static enum pull read_chunk(struct chunk_reader *self, struct error *err)
{
    g_autoptr(PGresult) listed =
        db_run(self->db, &(struct db_statement){"FETCH chunks", .binary_result = true}, err);
    if (!listed)
        return PULL_FAILED;
    if (PQntuples(listed) == 0)
        return PULL_END;
    if (self->outboxes && !turn_to_table(self, (Oid)db_number(listed, 0, TABLE_OID), err))
        return PULL_FAILED;
    self->chunk = (struct chunk){self->outbox, (lsn_t)db_number(listed, 0, NUMBER),
                                 db_number(listed, 0, TOTAL), read_rows(self, listed, err)};
    return self->chunk.rows ? PULL_MORE : PULL_FAILED;
}

static void *run(void *pointer)
{
    struct chunk_reader *self = pointer;
    for (;;) {
        if (sem_wait(&self->wanted) != 0)
            continue;
        if (self->is_quitting)
            return NULL;
        self->pulled = read_chunk(self, &self->failure);
        self->is_ready = true;
        eventfd_write(self->fd, 1);
    }
}

static bool still_wanted(void *pointer)
{
    return !((struct chunk_reader *)pointer)->is_quitting;
}

struct chunk_reader *chunk_reader_start(struct db *db, const struct table_plan *plan,
                                        const struct encoding *encoding, struct error *err)
{
    /* A held cursor lives in the server's temporary files, and needs no open transaction. The
     * planner takes a chunk's rows to be scattered on disk, and would often rather read the whole
     * table for each chunk. */
    g_autofree char *declare = g_strdup_printf(
        "DECLARE chunks NO SCROLL CURSOR WITH HOLD FOR SELECT ids, %s, chunk::bigint::text,"
        " cardinality(ids)::text, (sum(cardinality(ids)) OVER ())::text%s FROM (%s) c"
        " ORDER BY c.chunk",
        plan->has_ctids ? "ctids" : "NULL", plan->outboxes ? ", table_oid::text" : "",
        plan->chunks);
    db->timeout_ms = 0;
    if (!db_exec(db, err, declare) || !db_exec(db, err, "SET enable_seqscan = off") ||
        !encoding_attach(encoding, db, err))
        return NULL;
    struct chunk_reader *self = g_new(struct chunk_reader, 1);
    *self = (struct chunk_reader){.db = db,
                                  .outboxes = plan->outboxes,
                                  .charset = encoding_charset(encoding),
                                  .fd = eventfd(0, EFD_CLOEXEC)};
    if (!plan->outboxes)
        turn_to(self, plan->outbox, plan->rows);
    db->timeout_ms = STATEMENT_MS;
    db->keep_waiting = still_wanted;
    db->context = self;
    sem_init(&self->wanted, 0, 1);
    self->thread = thread_start("chunks", run, self);
    return self;
}

void chunk_reader_free(struct chunk_reader *self)
{
    self->is_quitting = true;
    sem_post(&self->wanted);
    g_thread_join(self->thread);
    self->db->keep_waiting = NULL;
    sem_destroy(&self->wanted);
    close(self->fd);
    PQclear(self->chunk.rows);
    g_free(self->by_id);
    g_free(self->by_ctid);
    g_free(self);
}

int chunk_reader_fd(const struct chunk_reader *self)
{
    return self->fd;
}

enum pull chunk_reader_take(struct chunk_reader *self, struct chunk *chunk, struct error *err)
{
    if (!self->is_ready)
        return PULL_EMPTY;
    if (self->pulled == PULL_FAILED)
        *err = self->failure;
    if (self->pulled != PULL_MORE)
        return self->pulled;
    eventfd_read(self->fd, &(eventfd_t){0});
    *chunk = self->chunk;
    self->chunk.rows = NULL;
    self->is_ready = false;
    sem_post(&self->wanted);
    return PULL_MORE;
}
