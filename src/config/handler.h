/* [handler NAME] */
#pragma once

#include "config/option.h"

enum handler_choice {
    HANDLER_SQL,
    HANDLER_HTTP,
    HANDLER_SMTP,
};

struct handler_config {
    char *name;
    char **types;
    enum handler_choice kind;
    int64_t timeout_ms;
    int64_t concurrency; /* 0 leaves it to the kind */
    char *function;
    char *url, *username, *password, *ca;
    char *content_type, *body;
    char *secret, *headers;
    char *from, *to, *reply_to, *subject;
    enum {
        STARTTLS_AUTO,
        STARTTLS_REQUIRED,
        STARTTLS_OFF
    } starttls;
};

extern const struct section handler_section;
