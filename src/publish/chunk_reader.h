/* Reads a table source's next chunk while the last is sent. It has a thread of its own, which takes
 * each chunk whole, so no statement stays open on the server however long the sink holds the
 * publisher up. All calls come from one thread. */
#pragma once

#include "publish/encoding.h"
#include "publish/source_table.h"

struct chunk {
    const struct outbox *outbox;
    lsn_t number;
    int64_t total;  /* of the ids in all chunks */
    PGresult *rows; /* as table_plan.rows gives them */
};

/* Lists the plan's chunks now. `db` is then the thread's until the reader is freed. It borrows
 * `encoding`, which may be NULL, and the plan's outboxes. */
struct chunk_reader *chunk_reader_start(struct db *db, const struct table_plan *plan,
                                        const struct encoding *encoding, struct error *err);
void chunk_reader_free(struct chunk_reader *self);

/* Readable when chunk_reader_take() would not return PULL_EMPTY. */
int chunk_reader_fd(const struct chunk_reader *self);

/* With PULL_MORE it fills `chunk`, whose rows the caller frees. It never waits. */
enum pull chunk_reader_take(struct chunk_reader *self, struct chunk *chunk, struct error *err);
