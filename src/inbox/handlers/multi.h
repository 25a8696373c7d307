/* Runs the attempts that never block on one thread, through libcurl's multi interface, where they
 * share connections. It also gets their OAuth tokens. One thread calls these functions. */
#pragma once

#include "inbox/handlers/attempt.h"

struct multi;

struct multi *multi_start(struct attempt_listener *listener);
/* Takes the attempt over. */
void multi_send(struct multi *multi, struct attempt *attempt);
/* Call it once the listener is closing. It cuts short and reports what is under way. */
void multi_stop(struct multi *multi);
