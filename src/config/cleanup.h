/* [cleanup] */
#pragma once

#include "config/option.h"

#include <stdint.h>

struct cleanup_config {
    char *cron;
    char *time_zone;
    int64_t outbox_retention_ms, inbox_retention_ms;
};

extern const struct section cleanup_section;

/* Whether `cron` is a schedule rather than a word for "off". */
bool cleanup_is_scheduled(const struct cleanup_config *cleanup);
/* The zone of the schedule, for the caller to unref; NULL if there is none of that name. */
GTimeZone *cleanup_zone(const struct cleanup_config *cleanup);
