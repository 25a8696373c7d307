/* The one way to start a thread. */
#pragma once

#include <glib.h>

/* Runs `run(argument)` on a new thread, which works for the caller's pipeline. The caller ends it
 * with g_thread_join(). */
GThread *thread_start(const char *name, GThreadFunc run, void *argument);
