/* How much of a user's table a search reads. Walpost's own indexes find the events that wait or are
 * dead. For the others, a large table needs an index of the user's. Without one, only its newest
 * rows are read, and a note says so. */
#pragma once

#include "ops/events/parts.h"
#include "ops/notes.h"

/* What is looked for, beyond the choice of `events`. */
struct wanted {
    struct events *events;
    const char *id;             /* where it is one id, normalized; else NULL */
    const char *since, *before; /* SQL for the bounds of `at`; NULL leaves that end open */
    bool is_thorough;
};

struct reach {
    /* Conditions for the table's parts: for all of them, and also for those of `limited_states`. */
    GString *narrow, *limit;
    unsigned limited_states;
    /* What is left out, where there is a limit. That is all before `oldest_us` where it is not 0.
     */
    char *note, *statement;
    int64_t oldest_us;
};

/* `outbox` is NULL for the inbox. */
MUST_CHECK bool reach_find(const struct wanted *wanted, const struct outbox *outbox, bool is_large,
                           struct reach *reach, struct error *err);
void reach_clear(struct reach *reach);
