/* [postgres] */
#pragma once

#include "config/option.h"

struct postgres_config {
    char *url;
    char *replication_url;
    char *password;
};

extern const struct section postgres_section;
