/* An event on its way into the inbox table, and its token. No I/O. */
#pragma once

#include "base/arena.h"
#include "config/config.h"
#include "format/record.h"

#include <uuid.h>

/* It borrows its bytes. */
struct arrival {
    uuid_t token;
    struct received event; /* its type is never NULL */
    struct record record;  /* as it came; from an outbox only the topic, and partition -1 */
    int64_t offset;        /* -1 from an outbox */
    const char *refusal;   /* why the table cannot hold it, or NULL */
};

/* Reads a record as inbox.format says. One that does not fit the format gets a refusal. */
struct arrival arrival_of_record(const struct config *config, const struct record *record,
                                 int64_t offset, struct arena *arena);
/* Copies an outbox's event into the arena. */
struct arrival arrival_of_event(const struct event *event, struct arena *arena);
