/* Answers HTTP on the main thread. Routes that may wait run in a pool, one for each pipeline, so a
 * database that is slow or away holds up only its own requests. */
#pragma once

#include "console/console.h"

#include <event2/event.h>

/* Listens on console.listen and prints the link. Fails with ERROR_CONFIG. */
struct server *server_start(struct event_base *loop, struct console *console, struct error *err);
/* Call it once the loop has ended on a request to stop. It waits for the routes that are running.
 */
void server_stop(struct server *server);
