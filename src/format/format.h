/* A record format: how an event becomes a record, and what the inbox reads from one. No I/O.
 * Results borrow from the input, the format's state and the arena. */
#pragma once

#include "base/arena.h"
#include "db/table.h"
#include "format/record.h"

/* Which of a table's columns play which part; -1 is none. */
struct layout {
    const struct table *table;
    int id, key, type, payload, time;
};

struct format {
    /* It chooses the topic itself, so outbox.topic is not used. */
    bool routes;
    /* Makes the state for encode(), or fails with ERROR_CONFIG. Both are NULL where none is needed.
     */
    void *(*open)(const struct config *config, const struct layout *layout, struct error *err);
    void (*close)(void *state);
    /* `record` comes with the event's topic, key and payload, the commit time and no headers.
     * Fails with ERROR_BAD_EVENT. */
    bool (*encode)(void *state, const struct event *event, struct record *record,
                   struct arena *arena, struct error *err);
    /* `out` comes with the record's key, value and headers. Fails with ERROR_BAD_EVENT. */
    bool (*decode)(const struct config *config, const struct record *record, struct received *out,
                   struct arena *arena, struct error *err);
};

const struct format *format_get(enum format_choice choice);
