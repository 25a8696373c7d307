/* The process-wide request to stop. Once made it stays. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void stop_request(void);
bool stop_requested(void);
/* Readable from the request on, for poll(). Never read from it. */
int stop_fd(void);
/* Sleeps, and returns false as soon as a stop is requested. */
bool stop_sleep_ms(int64_t ms);
