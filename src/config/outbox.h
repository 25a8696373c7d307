/* [outbox] */
#pragma once

#include "config/option.h"

struct outbox_config {
    char *table;
    char *id_column, *key_column, *type_column, *payload_column, *time_column;
    char *topic;
    char **headers;
    char *headers_column;
    char *status_column, *status_pending, *status_sent, *status_failed;
    char **allow_types, **allow_topics;
};

extern const struct section outbox_section;
