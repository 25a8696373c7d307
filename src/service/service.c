#include "service/service.h"

#include "base/stop.h"
#include "base/thread.h"
#include "cleanup/cleanup.h"
#include "service/http.h"
#include "service/sampler.h"

#include <event2/event.h>
#include <signal.h>
#include <stdatomic.h>

struct service {
    const struct config *config;
    atomic_size_t working; /* tasks that are not background */
    atomic_bool failed;
    struct error *err;
};

struct runner {
    struct service *service;
    const struct task *task;
    GThread *thread;
};

static void *run_task(void *pointer)
{
    struct runner *runner = pointer;
    struct service *service = runner->service;
    struct error err;
    if (!runner->task->run(service->config, runner->task->argument, &err)) {
        if (!atomic_exchange(&service->failed, true))
            *service->err = err;
        stop_request();
    }
    if (!runner->task->background && atomic_fetch_sub(&service->working, 1) == 1)
        stop_request();
    return NULL;
}

static void on_signal(evutil_socket_t number, short events G_GNUC_UNUSED,
                      void *unused G_GNUC_UNUSED)
{
    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    stop_request();
}

static void on_stop(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED, void *loop)
{
    event_base_loopbreak(loop);
}

static bool run(const struct config *config, bool listens, const struct task *tasks, size_t count,
                struct error *err)
{
    struct event_base *loop = event_base_new();
    struct evhttp *server = listens ? http_start(loop, config, err) : NULL;
    if (listens && !server) {
        event_base_free(loop);
        return false;
    }
    struct event *events[] = {
        evsignal_new(loop, SIGTERM, on_signal, NULL),
        evsignal_new(loop, SIGINT, on_signal, NULL),
        event_new(loop, stop_fd(), EV_READ, on_stop, loop),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        event_add(events[i], NULL);

    struct service service = {.config = config, .err = err};
    g_autofree struct runner *runners = g_new0(struct runner, count);
    for (size_t i = 0; i < count; i++)
        service.working += !tasks[i].background;
    for (size_t i = 0; i < count; i++) {
        runners[i] = (struct runner){&service, &tasks[i]};
        runners[i].thread = thread_start("task", run_task, &runners[i]);
    }
    event_base_dispatch(loop);

    /* Freeing the signal events gives the signals their default action back. */
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        event_free(events[i]);
    if (server)
        evhttp_free(server);
    event_base_free(loop);
    for (size_t i = 0; i < count; i++)
        g_thread_join(runners[i].thread);
    return !service.failed;
}

bool service_run(const struct config *config, const struct task *tasks, size_t count,
                 struct error *err)
{
    return run(config, false, tasks, count, err);
}

bool service_serve(const struct config *config, unsigned halves, const struct task *tasks,
                   size_t count, struct error *err)
{
    enum half each[] = {HALF_OUTBOX, HALF_INBOX};
    g_autofree struct task *all = g_new(struct task, count + G_N_ELEMENTS(each) + 1);
    memcpy(all, tasks, count * sizeof *all);
    for (size_t i = 0; i < G_N_ELEMENTS(each); i++) {
        if (halves & each[i])
            all[count++] = (struct task){cleanup_on_schedule, &each[i], .background = true};
    }
    if (config->http.listen)
        all[count++] = (struct task){sampler_run, &halves, .background = true};
    return run(config, config->http.listen != NULL, all, count, err);
}
