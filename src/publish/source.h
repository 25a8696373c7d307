/* Where the publisher's events come from: a slot, or chunks of rows from a table. */
#pragma once

#include "outbox/encoder.h"
#include "publish/pending_event.h"
#include "replication/window.h"

/* Events that are acknowledged or refused, and the position that holds once they are settled. */
struct checkpoint {
    struct pending_event **events;
    size_t count;
    struct position position;
};

/* How many messages a source reads before the sink and the checkpoint get their turn. */
enum {
    BURST_MESSAGES = 512
};

enum pull {
    PULL_MORE,  /* call again as soon as there is room */
    PULL_EMPTY, /* call again when `fd` is readable */
    PULL_END,
    PULL_FAILED,
};

struct publisher;

/* As source.record, for the owner of a source to supply. */
typedef bool record_fn(void *context, struct db *db, const struct checkpoint *batch,
                       struct error *err);

struct source {
    /* Offers a burst of events, for as long as publisher_has_room(). */
    enum pull (*pull)(struct source *source, struct publisher *publisher, struct error *err);
    /* Writes down that the batch is settled. It runs on the checkpointer's thread, first in the
     * batch's transaction. NULL where the source keeps no record and marks no row, as in a replay.
     */
    bool (*record)(struct source *source, struct db *db, const struct checkpoint *batch,
                   struct error *err);
    /* The batch's transaction has committed. May be NULL. */
    void (*settled)(struct source *source, const struct checkpoint *batch);
    void (*close)(struct source *source);
    struct position start;
    int fd; /* or -1 */
    enum row_checks checks;
};

static inline void source_close(struct source *source)
{
    source->close(source);
}
GUARD_DEFINE(source, source_close)
