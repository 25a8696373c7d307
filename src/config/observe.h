/* [http] and [log] */
#pragma once

#include "base/log.h"
#include "config/option.h"

struct http_config {
    char *listen;
};

struct log_config {
    enum log_level level;
    enum {
        LOG_FORMAT_TEXT,
        LOG_FORMAT_JSON
    } format;
};

extern const struct section http_section, log_section;
