/* [outbox] */
#pragma once

#include "config/option.h"

#include <stdint.h>

enum outbox_layout {
    LAYOUT_TABLE,
    LAYOUT_APPEND,
    LAYOUT_MESSAGES,
};

struct outbox_config {
    char *table;
    enum outbox_layout layout;
    bool messages; /* as it was set: ask outbox_config_has_messages */
    bool trust_all_roles;
    char **owners;
    char *id_column, *key_column, *type_column, *payload_column, *time_column;
    char *sent_at_column, *due_column;
    char *time_unit, *time_zone;
    char *where;
    char *topic, *key, *type, *payload; /* templates */
    char **headers;
    char *headers_column;
    char *status_column, *status_pending, *status_sent, *status_failed, *status_skipped;
    char **allow_types, **allow_topics;
};

/* The microseconds in one outbox.time_unit, or 0 where none is set. */
int64_t outbox_config_unit_us(const struct outbox_config *outbox);

/* Whether the relay publishes logical messages, beside a table or without one. */
bool outbox_config_has_messages(const struct outbox_config *outbox);

extern const struct section outbox_section;
