/* Looks for rows that are still pending after the stream has passed them. That is no proof of a
 * gap, as someone may have reset their status, so it raises an alarm and stops nothing. */
#pragma once

#include "relay/site.h"

/* Starts as {0}. */
struct stragglers {
    char *ids; /* an array of rows that were pending, or NULL between samples */
    lsn_t lsn; /* past their commits */
    int64_t due_ms;
};

/* Takes a sample once a minute, and judges it when the relay has passed it. Call it often. */
MUST_CHECK bool stragglers_watch(struct stragglers *self, const struct site *site,
                                 struct error *err);
void stragglers_clear(struct stragglers *self);
