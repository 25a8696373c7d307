/* Looks for rows that are still pending after the stream has passed them. That is no proof of a
 * gap, as someone may have reset their status, so it raises an alarm and stops nothing. */
#pragma once

#include "relay/session.h"

/* Starts as {0}. */
struct passed_rows {
    GArray *samples;    /* of rows that were pending, by outbox; NULL between samples */
    lsn_t lsn;          /* past their commits */
    size_t next_outbox; /* where the next sample begins, if there is no time for all */
    int64_t due_ms;
};

/* Takes a sample once a minute, and judges it when the relay has passed it. Call it often. */
MUST_CHECK bool passed_rows_watch(struct passed_rows *self, const struct session *session,
                                  struct error *err);
void passed_rows_clear(struct passed_rows *self);
