/* One pipeline of `walpost run`, through its failures and changes of configuration. It owns the
 * configuration and the threads. Only the main thread calls these, and none but runner_free()
 * waits. */
#pragma once

#include "base/pipeline.h"
#include "config/folder.h"
#include "service/slots.h"

/* What all runners of a process share. */
struct runner_shared {
    struct slots slots;
    bool samples; /* because the process serves metrics */
};

struct runner {
    struct runner_shared *shared;
    char *name;
    /* A new one for each start. The last one stays after a failure, to show it. */
    struct pipeline *pipeline;
    struct config *config;              /* NULL until its file has been read without a mistake */
    struct config *next_config;         /* which it starts with once the threads have ended */
    bool leaves_slot, next_leaves_slot; /* see struct folder_entry */
    bool has_mistake, removed;

    GThread *thread;
    atomic_bool thread_ended;
    bool relays, ok; /* the thread's, until it has ended */
    struct error failure;

    int64_t failures; /* in a row */
    int64_t started_ms, retry_ms;
};

struct runner *runner_new(const char *name, struct runner_shared *shared);
/* Waits for the threads, which runner_stop() has asked to end. */
void runner_join(struct runner *runner);
void runner_free(struct runner *runner);

/* Takes the entry's configuration if it differs from the present one, and then stops the pipeline
 * for a restart. A mistake is logged, and leaves a running pipeline as it is. */
void runner_configure(struct runner *runner, struct folder_entry *entry);
void runner_stop(struct runner *runner);

/* Notices that the threads have ended, and returns whether they did so with a failure just now. */
bool runner_collect(struct runner *runner);
/* Logs that failure, and sets the time of another attempt. */
void runner_schedule_retry(struct runner *runner);
/* Starts the pipeline, if it has a new configuration or another attempt is due. */
void runner_start_if_due(struct runner *runner);
