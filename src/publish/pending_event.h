/* The publisher's copy of an event's row. It is kept until the event is settled, because parking
 * needs it and the table may no longer have it. */
#pragma once

#include "format/record.h"

#include <glib.h>

/* Why an event cannot be published. Its texts are UTF-8, and all but the first two may be NULL. */
struct refusal {
    char *reason; /* for the dead letter */
    char *cause;  /* the same for the log, without anything that quotes the event */
    char *topic, *type, *key;
    bool by_sink; /* it was encoded and sent, so it may succeed another time */
};

struct pending_event {
    const struct outbox *outbox;
    struct slice id; /* ends in a NUL, like each of the row's values */
    struct origin origin;
    int64_t tag;             /* the source's own */
    int64_t due_us;          /* 0 unless it was not sent because its time is still to come */
    size_t bytes;            /* of the row's values */
    struct refusal *refusal; /* NULL unless it cannot be published */
    bool leaves_row;         /* a source's record() sets it where the row is not to be marked */
    struct slice row[];      /* only refused events are sure to have it still */
};

struct pending_event *pending_event_new(const struct outbox *outbox, struct slice id,
                                        const struct slice *row, int column_count);
void pending_event_free(void *pointer);
void refusal_free(struct refusal *refusal);
