/* A pipeline is what one configuration describes. This object holds what its threads share: the
 * stop signal, the metrics, the health of its parts, and how it logs.
 *
 * Every thread works for one pipeline, which stop.h, metrics.h, health.h and log.h act on. A thread
 * from thread_start() works for the pipeline of the thread that started it. Any other thread works
 * for a pipeline without a name, which stands for the process, until it calls pipeline_enter(). */
#pragma once

#include "base/log.h"

#include <stdatomic.h>

struct pipeline {
    char *name; /* for the log and the `pipeline` label; NULL where the process has only one */
    atomic_int references;
    atomic_bool stop_requested;
    int stop_fd;
    _Atomic enum log_level log_level;
    atomic_bool logs_json;

    GMutex lock;        /* guards the arrays; never held while writing to the log */
    GPtrArray *metrics; /* of struct metric, which is one allocation */
    GPtrArray *parts;   /* of struct health, which is one allocation */
    GPtrArray *secrets; /* texts that the log hides */
};

/* It logs as the caller's pipeline does, until log_configure() is called for it. */
struct pipeline *pipeline_new(const char *name);
/* A thread from thread_start() holds a reference while it runs. */
struct pipeline *pipeline_ref(struct pipeline *pipeline);
void pipeline_unref(struct pipeline *pipeline);

struct pipeline *pipeline_current(void);
/* Makes the calling thread work for `pipeline`, and returns the one that it worked for before. A
 * callback on a library's thread, or a job in a thread pool, calls it first. */
struct pipeline *pipeline_enter(struct pipeline *pipeline);
