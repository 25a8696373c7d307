/* How long to wait before trying again. No I/O and no clock. */
#pragma once

#include <stdint.h>

struct backoff {
    int64_t first_ms;
    int64_t most_ms;
};

/* The delay after `failures` (1 or more) in a row: `first_ms`, doubled each time up to `most_ms`,
 * less up to a quarter of that as `random` goes from 0 to 1. */
int64_t backoff_delay_ms(struct backoff policy, int64_t failures, double random);
