/* [debezium] */
#pragma once

#include "config/option.h"

struct debezium_config {
    char *topic_prefix;
};

extern const struct section debezium_section;
