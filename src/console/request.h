/* The server's side of a request: finding its route, and reading its parameters. */
#pragma once

#include "console/route.h"

struct request *request_new(struct console *console);
void request_free(struct request *request);

/* Sets the route and the pipeline. `body` is a POST's, and `query` may be NULL. On a failure, the
 * request's status says why. */
MUST_CHECK bool request_read(struct request *request, const char *method, const char *path,
                             const char *query, struct slice body, struct error *err);

/* A new JSON object of the parameters in a fixed order, apart from the pipeline and `left_out`,
 * which may be NULL. */
char *request_json(const struct request *request, const char *left_out);
