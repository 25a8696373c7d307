#include "base/thread.h"

GThread *thread_start(const char *name, GThreadFunc run, void *argument)
{
    return g_thread_new(name, run, argument);
}
