/* [inbox] */
#pragma once

#include "config/relay.h"

struct inbox_config {
    char *table;
    char **topics;
    char *group;
    enum format_choice format;
    char *type_header;
    int64_t workers;
    int64_t poll_interval_ms;
    int64_t max_attempts;
    int64_t retry_delay_ms, retry_max_delay_ms;
    int64_t lease_ms;
    int64_t remember_handlers_ms;
    enum {
        ON_UNHANDLED_SKIP,
        ON_UNHANDLED_PARK,
        ON_UNHANDLED_LEAVE
    } on_unhandled;
};

extern const struct section inbox_section;
