/* Reads a logical message's content into a row of its outbox. No I/O. */
#pragma once

#include "outbox/messages.h"

/* Both fill a zeroed `row`, which then borrows from `content` and the arena, and fail with
 * ERROR_BAD_EVENT. */

/* What walpost.emit writes. It leaves EMIT_CREATED_AT to the caller. */
MUST_CHECK bool message_row_of_emit(struct slice content, struct slice *row, struct arena *arena,
                                    struct error *err);

/* A JSON object, whose members stand for the columns. */
MUST_CHECK bool message_row_of_json(const struct outbox *outbox, struct slice content,
                                    struct slice *row, struct arena *arena, struct error *err);
