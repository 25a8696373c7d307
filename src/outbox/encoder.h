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
