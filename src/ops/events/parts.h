/* The SQL that shows the events of all tables as one relation, in parts: each is one state of one
 * table. No I/O. */
#pragma once

#include "ops/events/events.h"

/* `at` is never NULL. It is `time`, except that for a dead event it says when it died, and for a
 * scheduled one when it is due. `number` orders events that share a time. */
#define EVENT_PART_COLUMNS                                                                         \
    "id, event_id, name, state, place, handler, topic, type, key, time, due_at, attempts, "        \
    "reason, failed_attempts, side, source, at, number"
/* The first SELECT of a union, which gives the columns their types. */
#define NO_EVENTS                                                                                  \
    "SELECT '', '', '', '', '', '', '', '', '', now(), now(), 0, '', NULL::json, '', '', now(),"   \
    " 0::bigint WHERE false"

struct event_part {
    enum event_state state;
    enum {
        PART_INBOX_ROWS, /* these two are `e`, as in inbox_events() */
        PART_INBOX_TASKS,
        PART_REJECTED,
        PART_SCHEDULED,
        PART_PARKED,
        PART_OUTBOX, /* `o` */
    } kind;
    const struct outbox *outbox; /* of PART_OUTBOX */
    char *columns;
    char *from; /* a FROM item and a WHERE clause, which " AND ..." may follow */
    /* A column that sorts as `at` does, or NULL where it would take reading all rows to sort them
     * and there may be many. */
    char *order;
    bool order_is_rough; /* neighbours may be the other way round */
};

/* A new array of the parts of the chosen states. `id` is NULL unless the caller will add a
 * condition that finds this one by an index. */
GArray *event_parts(const struct events *events, const char *id);

/* A new expression for the topic of the row `o`, or NULL where only the relay can work it out. */
char *event_part_topic(const struct outbox *outbox);
