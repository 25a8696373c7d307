/* Reads the outbox one row at a time, each with the record that the relay makes of it. */
#pragma once

#include "outbox/outbox.h"

struct audited_row {
    struct event event;
    struct record record;
    bool encodes;    /* false for a bad event, whose record is incomplete */
    int64_t time_us; /* by the time column; 0 where there is none */
    bool parked;     /* a dead letter, also a discarded one, or marked as failed */
    bool due;        /* marked as sent, or so old that the stream has surely passed it */
};

struct row_reader {
    struct db *db;
    const struct outbox *outbox;
    const char *slot;
    int64_t since_us; /* 0 reads all rows */
};

typedef void row_fn(void *context, const struct audited_row *row);

/* The row lasts for the call of `each`. */
MUST_CHECK bool rows_read(const struct row_reader *reader, row_fn *each, void *context,
                          struct error *err);

/* The same for up to a thousand rows from all over the table, within the connection's time limit.
 * It needs no `walpost init`, and leaves `parked` and `due` false. */
MUST_CHECK bool rows_sample(struct db *db, const struct outbox *outbox, row_fn *each, void *context,
                            struct error *err);

/* A condition on the row `o`: its transaction is so old that the slot's stream has surely passed
 * it. Recent rows may have been passed too. The caller frees it. */
char *rows_passed_condition(const char *slot);
