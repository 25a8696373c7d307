/* Runs the attempts of one handler whose transfers block. Each thread keeps its connection for the
 * next attempt, and closes it after a few idle seconds. One thread calls these functions. */
#pragma once

#include "inbox/handlers/attempt.h"

struct blocking;

struct blocking *blocking_new(void);
/* Takes the attempt over, and starts a thread where none is free. */
void blocking_send(struct blocking *blocking, struct attempt *attempt);
/* Call it once the attempts' listener is closing. It cuts short and reports what is under way. */
void blocking_stop(struct blocking *blocking);
