/* Turns an outbox row into its event and its record, whatever the row came from. No I/O. One
 * thread at a time. */
#pragma once

#include "outbox/outbox.h"

struct encoder;

/* Borrows `outbox`. Fails with ERROR_CONFIG where the topic, the headers or the format name a
 * column that the table lacks. */
struct encoder *encoder_new(const struct outbox *outbox, struct error *err);
void encoder_free(struct encoder *encoder);
GUARD_DEFINE(encoder, encoder_free)

/* `row` is as event.row. The results last until the next call. Fails with ERROR_BAD_EVENT; the
 * event's id and type are set even then, and the record's topic if it was reached. */
MUST_CHECK bool encoder_encode(struct encoder *encoder, const struct slice *row,
                               struct origin origin, struct event *event, struct record *record,
                               struct error *err);

/* What encoder_take() looks at before it encodes. */
enum row_checks {
    ROW_CHECK_NOTHING, /* a person asked for the row, as in a replay or a retry, or it fell due */
    ROW_CHECK_DUE,     /* SQL chose the row, as in a backfill */
    ROW_CHECK_ALL,     /* the row comes from the WAL, so outbox.where applies too */
};

enum row_outcome {
    ROW_EVENT,
    ROW_NOT_EVENT, /* it is not to be published, parked or marked */
    ROW_NOT_DUE,   /* its time is after its commit; only `due_us` and the event's id are set */
    ROW_BAD,       /* as when encoder_encode() fails */
};

struct encoded {
    struct event event;
    struct record record;
    int64_t due_us; /* since 1970; INT64_MAX for "infinity" */
};

enum row_outcome encoder_take(struct encoder *encoder, const struct slice *row,
                              struct origin origin, enum row_checks checks, struct encoded *out,
                              struct error *err);
