/* [topics] */
#pragma once

#include "config/option.h"

#include <stdint.h>

struct topics_config {
    bool create;
    int64_t partitions, replication_factor; /* 0 is the brokers' default */
    char *settings;
};

extern const struct section topics_section;

/* The entries of `settings`, each as NAME=VALUE with no blanks around either part. Free the result
 * with g_strfreev(). */
char **topics_settings(const struct topics_config *topics);
