/* [cleanup] */
#pragma once

#include "config/option.h"

struct cleanup_config {
    char *cron;
};

extern const struct section cleanup_section;
