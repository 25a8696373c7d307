/* `walpost init --print grants`: the SQL that gives a role what it needs and no more. Nothing is
 * changed, and the script can be run twice. */
#pragma once

#include "setup/parts.h"

struct grants_request {
    enum parts parts;
    const char *role; /* with NULL it connects, to learn the configured one */
    /* With either of these the role is an application's, and otherwise walpost's own. */
    char *const *handlers; /* the worker handlers whose events it may take, or NULL */
    bool application;      /* it may save and schedule events */
};

MUST_CHECK bool grants_script(GString *out, const struct config *config,
                              const struct grants_request *request, struct error *err);
