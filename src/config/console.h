/* [console] */
#pragma once

#include "config/option.h"

struct console_config {
    char *listen, *url;
    char *token, *read_token;
    enum {
        PAYLOADS_SHOW,
        PAYLOADS_HIDE
    } payloads;
};

extern const struct section console_section;

/* console.url, parsed, or NULL where it is not set or is no address of a page. */
GUri *console_public_url(const struct console_config *console);
