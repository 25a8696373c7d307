/* [outbox] */
#pragma once

#include "config/option.h"

#include <stdint.h>

struct outbox_config {
    char *table;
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

extern const struct section outbox_section;
