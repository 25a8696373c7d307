/* [inbox] */
#pragma once

#include "config/option.h"

struct inbox_config {
    char *table;
};

extern const struct section inbox_section;
