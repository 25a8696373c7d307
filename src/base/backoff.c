#include "base/backoff.h"

int64_t backoff_delay_ms(struct backoff policy, int64_t failures, double random)
{
    int64_t delay_ms = policy.first_ms;
    for (; failures > 1 && delay_ms > 0 && delay_ms < policy.most_ms; failures--)
        delay_ms *= 2;
    if (delay_ms > policy.most_ms)
        delay_ms = policy.most_ms;
    return delay_ms - (int64_t)((double)delay_ms * random / 4);
}
