/* [http] and [log] */
#pragma once

#include "base/log.h"
#include "config/option.h"

#include <stdint.h>

struct http_config {
    char *listen;
    int64_t sample_interval_ms, stuck_after_ms;
};

struct log_config {
    enum log_level level;
    enum {
        LOG_FORMAT_TEXT,
        LOG_FORMAT_JSON
    } format;
};

extern const struct section http_section, log_section;

/* Splits `listen`. Returns the host for the caller to free, or NULL if it is no host:port. */
char *http_listen_address(const struct http_config *http, uint16_t *port);
