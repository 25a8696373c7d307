/* An event on its way into the inbox table, and its token. */
#pragma once

#include "base/arena.h"
#include "config/config.h"
#include "format/record.h"
#include "registry/deserializer.h"

#include <uuid.h>

/* It borrows its bytes. */
struct arrival {
    uuid_t token;
    struct received event;  /* its type is never NULL */
    struct record record;   /* as it came; from an outbox only the topic, and partition -1 */
    int64_t offset;         /* -1 from an outbox */
    bool source_identifies; /* the same id from another source is another event */
    bool token_is_derived;
    bool is_processed; /* it is stored so, for its handler to run in the same transaction */
    bool is_new;       /* it was inserted; known only in a batch that has such an arrival */
    const struct avro_schema *avro; /* what the payload was decoded by, or NULL */
    /* Why the table cannot hold it, or NULL. The first may quote the event, so only the second is
     * for the log. */
    const char *refusal, *cause;
};

/* Reads a record as [registry] and inbox.format say. One that does not fit them gets a refusal. It
 * fails only while the registry is away. `deserializer` is NULL where there is none. */
MUST_CHECK bool arrival_of_record(const struct config *config, struct deserializer *deserializer,
                                  const struct record *record, int64_t offset, struct arena *arena,
                                  struct arrival *arrival, struct error *err);
/* Copies an outbox's event into the arena. */
struct arrival arrival_of_event(const struct event *event, struct arena *arena);

static inline bool arrival_has_no_id(const struct arrival *arrival)
{
    return arrival->event.id.size == 0;
}

/* Replaces the token, which another event has, with one made from it and this event's content. */
void arrival_derive_token(struct arrival *arrival);
