/* Who may ask the console: the host name, the origin and the login. One thread at a time. */
#pragma once

#include "config/config.h"

#include <event2/http.h>

enum role {
    ROLE_NONE,
    ROLE_READER,
    ROLE_OPERATOR,
};

/* Makes up a token where the configuration, which must outlive the result, has none. */
struct access *access_new(const struct config *config);
void access_free(struct access *access);

/* Prints the address to open on standard output, with the token if that was made up. */
void access_print_link(const struct access *access);
/* The path of console.url without its last slash, so it may be empty. */
const char *access_prefix(const struct access *access);

MUST_CHECK bool access_check_host(const struct access *access, struct evhttp_request *request,
                                  struct error *err);
MUST_CHECK bool access_check_origin(const struct access *access, struct evhttp_request *request,
                                    struct error *err);
enum role access_role(struct access *access, struct evhttp_request *request);
