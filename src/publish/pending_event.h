/* The publisher's copy of an event's row. It is kept until the event is settled, because parking
 * needs it and the table may no longer have it. */
#pragma once

#include "format/record.h"

#include <glib.h>

struct pending_event {
    struct origin origin;
    int64_t tag;   /* the source's own */
    size_t bytes;  /* of the row's values */
    char *refusal; /* why it cannot be published, or NULL */
    char *topic;   /* set with `refusal`, where the event has one */
    struct slice row[];
};

struct pending_event *pending_event_new(const struct slice *row, int column_count);
void pending_event_free(void *pointer);
