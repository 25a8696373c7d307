/* The request to stop the calling thread's pipeline. Once made it stays. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pipeline;

void stop_request(void);
void stop_request_of(struct pipeline *pipeline);
bool stop_requested(void);
/* Readable from the request on, for poll(). Never read from it. */
int stop_fd(void);
/* Sleeps, and returns false as soon as a stop is requested. */
bool stop_sleep_ms(int64_t ms);
