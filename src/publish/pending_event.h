/* An event between being read and being settled. It has a copy of its row for as long as it may be
 * parked, because the table may no longer have it then. */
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
    size_t bytes;            /* what it counts for in the window while it has its row */
    struct refusal *refusal; /* NULL unless it cannot be published */
    struct slice *row;       /* NULL once the event is acknowledged */
    bool leaves_row;         /* a source's record() sets it where the row is not to be marked */
};

/* Returns one allocation, for g_free(), and sets `*bytes` to the size of its values. */
struct slice *pending_row_new(const struct slice *row, int column_count, size_t *bytes);
/* Takes over `row`, which comes from pending_row_new(). */
struct pending_event *pending_event_new(const struct outbox *outbox, struct slice id,
                                        struct slice *row);
void pending_event_free(void *pointer);
void refusal_free(struct refusal *refusal);
