/* The server of an http or smtp handler: its address, login and certificate checks. Any thread may
 * call these. */
#pragma once

#include "inbox/handlers/handler.h"

/* Checks the handler's connection options and opens its kind, with no network. Returns the kind's
 * state. Fails with ERROR_CONFIG. */
void *endpoint_open(const struct handler_config *handler, struct error *err);

/* A new handle for the server of an opened handler. libcurl explains a failure in `reason`. */
CURL *endpoint_connection(const struct handler_config *handler, char reason[CURL_ERROR_SIZE]);
/* Turns a transfer's failure into an ERROR_TRANSIENT, with a hint where one is known. */
void endpoint_explain(const struct handler_config *handler, CURLcode result, const char *reason,
                      struct error *err);

/* Checks an http or smtp handler without sending a request or a mail: its options and templates
 * (ERROR_CONFIG), then that its server takes a connection, TLS and, for smtp, the login. */
MUST_CHECK bool endpoint_check(const struct handler_config *handler, struct error *err);
