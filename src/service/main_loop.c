#include "service/main_loop.h"

#include "base/stop.h"
#include "service/http.h"

#include <event2/event.h>
#include <signal.h>

static const struct timeval tick = {.tv_usec = 250000};

struct main_loop {
    struct event_base *base;
    struct http_server *server;
    const struct main_loop_hooks *hooks;
    GPtrArray *events;
};

static void on_signal(evutil_socket_t number, short events G_GNUC_UNUSED,
                      void *unused G_GNUC_UNUSED)
{
    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    stop_request();
}

static void on_stop(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED, void *loop)
{
    event_base_loopbreak(((struct main_loop *)loop)->base);
}

static void on_hook(evutil_socket_t fd G_GNUC_UNUSED, short events, void *loop)
{
    const struct main_loop_hooks *hooks = ((struct main_loop *)loop)->hooks;
    if (events & EV_SIGNAL)
        hooks->on_reload(hooks->context);
    hooks->on_tick(hooks->context);
}

static void watch(struct main_loop *loop, int source, short kind, event_callback_fn callback)
{
    struct event *event = event_new(loop->base, source, (short)(kind | EV_PERSIST), callback, loop);
    event_add(event, kind == EV_TIMEOUT ? &tick : NULL);
    g_ptr_array_add(loop->events, event);
}

static void free_event(void *event)
{
    event_free(event);
}

/* Freeing a signal's event gives the signal its earlier action back. */
void main_loop_free(struct main_loop *loop)
{
    g_ptr_array_unref(loop->events);
    if (loop->server)
        http_stop(loop->server);
    event_base_free(loop->base);
    g_free(loop);
}

struct main_loop *main_loop_new(const struct http_config *http, const GPtrArray *pipelines,
                                const struct main_loop_hooks *hooks, struct error *err)
{
    struct main_loop *loop = g_new0(struct main_loop, 1);
    loop->base = event_base_new();
    loop->hooks = hooks;
    loop->events = g_ptr_array_new_with_free_func(free_event);
    watch(loop, SIGTERM, EV_SIGNAL, on_signal);
    watch(loop, SIGINT, EV_SIGNAL, on_signal);
    watch(loop, stop_fd(), EV_READ, on_stop);
    if (hooks) {
        watch(loop, SIGHUP, EV_SIGNAL, on_hook);
        watch(loop, -1, EV_TIMEOUT, on_hook);
    }
    if (!http || !http->listen)
        return loop;
    loop->server = http_start(loop->base, http, pipelines, err);
    if (loop->server)
        return loop;
    main_loop_free(loop);
    return NULL;
}

struct event_base *main_loop_base(const struct main_loop *loop)
{
    return loop->base;
}

void main_loop_run(struct main_loop *loop)
{
    event_base_dispatch(loop->base);
    main_loop_free(loop);
}
