#include "base/stop.h"

#include "base/clock.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

static atomic_bool requested;
static int descriptor;

static void open_descriptor(void)
{
    descriptor = eventfd(0, EFD_CLOEXEC);
}

int stop_fd(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_descriptor);
    return descriptor;
}

void stop_request(void)
{
    requested = true;
    eventfd_write(stop_fd(), 1);
}

bool stop_requested(void)
{
    return requested;
}

bool stop_sleep_ms(int64_t ms)
{
    struct pollfd watch = {.fd = stop_fd(), .events = POLLIN};
    for (int64_t end_ms = clock_ms() + ms; !requested && ms > 0; ms = end_ms - clock_ms())
        poll(&watch, 1, (int)MIN(ms, 60000));
    return !requested;
}
