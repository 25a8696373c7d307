/* A record format: how an event becomes a record, and what the inbox reads from one. No I/O.
 * Results borrow from the input, the format's state and the arena. */
#pragma once

#include "base/arena.h"
#include "db/table.h"
#include "format/record.h"

#define ID_MAX_COLUMNS 8

/* Which of a table's columns play which part; -1 is none. */
struct layout {
    const struct table *table;
    int id; /* the same as ids[0] */
    int key, type, payload, time;
    int status, sent_at, due;
    int ids[ID_MAX_COLUMNS], id_count;
    /* Another table of the same relay may have the same ids, so records must name their source. */
    bool ids_need_source;
};

struct format {
    /* It chooses the topic itself, so outbox.topic is not used. */
    bool routes;
    /* It takes the key and the payload from the row's columns, so their templates are not used. */
    bool reads_columns;
    /* Its records name the event's source, which an inbox needs where ids are not UUIDs. */
    bool sends_source;
    /* Two events with one id are different events if their sources differ, even with UUIDs. */
    bool source_identifies;
    /* The value holds more than the payload, so no schema of the payload describes it. */
    bool wraps_payload;
    /* It holds headers in JSON, which takes only text. */
    bool needs_text_headers;
    /* The type that decode() gives is only the header `type`, so inbox.type_header replaces it. */
    bool type_is_header;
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
