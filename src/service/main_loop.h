/* What the main thread does while others work: it takes signals and answers HTTP requests. */
#pragma once

#include "config/config.h"

struct main_loop_hooks {
    void (*on_reload)(void *context); /* SIGHUP */
    void (*on_tick)(void *context);   /* a few times a second */
    void *context;
};

struct main_loop;

/* Listens on http->listen, unless `http` or that is NULL, and answers for `pipelines`, an array of
 * struct pipeline that only the hooks may change. `hooks` may be NULL. All three must outlive the
 * loop. Fails with ERROR_CONFIG. */
struct main_loop *main_loop_new(const struct http_config *http, const GPtrArray *pipelines,
                                const struct main_loop_hooks *hooks, struct error *err);

/* Runs until the main thread's own pipeline is asked to stop, as SIGTERM and SIGINT do, and frees
 * the loop. From then on such a signal ends the process at once. */
void main_loop_run(struct main_loop *loop);

/* For a caller that adds events of its own. It dispatches the loop itself, and frees them first. */
struct event_base *main_loop_base(const struct main_loop *loop);
void main_loop_free(struct main_loop *loop);
