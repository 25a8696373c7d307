/* What people call the columns, the JSON members and the status values of their outboxes. Names are
 * compared without their letter case and punctuation. No I/O. */
#pragma once

#include "db/table.h"

enum name_kind {
    NAME_ID,
    NAME_PAYLOAD,
    NAME_HEADERS,
    NAME_TOPIC,
    NAME_TOPIC_STAND_IN, /* says what the event is about, and so may serve as its topic */
    NAME_TYPE,
    NAME_TYPE_HEADER,
    NAME_KEY,
    NAME_KEY_HEADER,
    NAME_TIME,
    NAME_SENT_AT,
    NAME_DUE,
    NAME_GIVEN_UP_AT,
    NAME_STATUS,
    NAME_AUDIENCE, /* tells rows for Kafka from rows for someone else */
    NAME_PENDING_VALUE,
    NAME_SENT_VALUE,
    NAME_FAILED_VALUE,
};

/* 0 where `name` is not of that kind. Otherwise a number that is higher for a better fit. */
int name_fit(enum name_kind kind, const char *name);

/* Whether the text can stand in an option's value or a list without quoting. */
bool name_is_plain(const char *text);

/* The index of the column whose name fits best and whose type suits the kind, or -1. */
int name_find_column(const struct table *table, enum name_kind kind);
