#include "base/stop.h"

#include "base/clock.h"
#include "base/pipeline.h"

#include <poll.h>
#include <sys/eventfd.h>

int stop_fd(void)
{
    return pipeline_current()->stop_fd;
}

void stop_request_of(struct pipeline *pipeline)
{
    pipeline->stop_requested = true;
    eventfd_write(pipeline->stop_fd, 1);
}

void stop_request(void)
{
    stop_request_of(pipeline_current());
}

bool stop_requested(void)
{
    return pipeline_current()->stop_requested;
}

bool stop_sleep_ms(int64_t ms)
{
    struct pollfd watch = {.fd = stop_fd(), .events = POLLIN};
    for (int64_t end_ms = clock_ms() + ms; !stop_requested() && ms > 0; ms = end_ms - clock_ms())
        poll(&watch, 1, (int)MIN(ms, 60000));
    return !stop_requested();
}
