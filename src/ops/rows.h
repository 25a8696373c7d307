/* Reads an outbox one row at a time, each with the record that the relay makes of it. A row lasts
 * for the call of `each`. Call these outside a transaction. */
#pragma once

#include "outbox/outbox.h"

struct audited_row {
    const struct outbox *outbox;
    struct event event;
    struct record record;
    bool encodes;    /* false for a bad event, whose record is incomplete */
    int64_t time_us; /* by the time column; 0 where there is none */
    /* Only rows_read() sets the rest. */
    bool parked;  /* a dead letter, also a discarded one, or marked as failed */
    bool passed;  /* marked as sent, or so old that the stream has surely passed it */
    bool waiting; /* for its due time */
};

struct row_reader {
    struct db *db;
    const char *slot;
    int64_t since_us;  /* 0 reads all rows */
    GPtrArray *tables; /* of struct outbox */
};

typedef void row_fn(void *context, const struct audited_row *row);

/* Reads the events of the reader's tables, with no time limit. */
MUST_CHECK bool rows_read(const struct row_reader *reader, row_fn *each, void *context,
                          struct error *err);

/* Of the same events, the ids that several rows of that table have. The result holds the first
 * hundred: the id, how many rows have it, and how many such ids there are. */
PGresult *rows_find_repeated_ids(const struct row_reader *reader, const struct outbox *outbox,
                                 struct error *err);

/* Reads up to `most` rows from all over the table, within the connection's time limit. It needs no
 * `walpost init`. */
MUST_CHECK bool rows_sample(struct db *db, const struct outbox *outbox, int most, row_fn *each,
                            void *context, struct error *err);

/* Reads the rows that meet a condition on `o`. */
MUST_CHECK bool rows_read_where(struct db *db, const struct outbox *outbox, const char *condition,
                                row_fn *each, void *context, struct error *err);
