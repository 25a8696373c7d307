/* One blocking request to a server that gives out tokens or credentials. Any thread may call it. */
#pragma once

#include "base/error.h"

#include <curl/curl.h>
#include <stdatomic.h>

/* How long a token server or a command may take. */
#define LOGIN_TIMEOUT_MS 10000

/* Call it before any other use of libcurl. */
void http_start_libcurl(void);

/* A new handle with the time limit. It gives up once `*cancel`, which may be NULL, is true. */
CURL *http_new(const atomic_bool *cancel);
/* Makes the handle append the answer's body to `body`, and fail on one of more than 64 kB. */
void http_collect(CURL *easy, GString *body);
/* Fails with ERROR_TRANSIENT where no answer came. The error does not quote the URL. */
MUST_CHECK bool http_perform(CURL *easy, long *status, struct error *err);

/* Adds a field to a form or a query, unless `value` is NULL. */
void http_add_field(GString *form, const char *name, const char *value);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)
