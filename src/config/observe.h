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

/* Returns the host for the caller to free, or NULL if the address is no host:port. */
char *listen_split(const char *address, uint16_t *port);
/* Fails with ERROR_CONFIG for such an address. */
MUST_CHECK bool listen_check(const char *option, const char *address, int usual_port,
                             struct error *err);
