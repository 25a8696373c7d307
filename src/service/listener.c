#include "service/listener.h"

#include "config/observe.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>

enum {
    IDLE_S = 10,
    MOST_HEADER_BYTES = 16 * 1024,
};

/* libevent goes on reading while an answer waits for a client that takes none. */
static struct bufferevent *open_bounded(struct event_base *loop, void *most_bytes)
{
    struct bufferevent *connection = bufferevent_socket_new(loop, -1, 0);
    bufferevent_setwatermark(connection, EV_READ, 0, GPOINTER_TO_SIZE(most_bytes));
    return connection;
}

static void log_line(int severity G_GNUC_UNUSED, const char *text)
{
    log_debug("libevent: %s", text);
}

struct evhttp *listener_open(struct event_base *loop, const struct listener_plan *plan,
                             struct error *err)
{
    event_set_log_callback(log_line);
    struct evhttp *evhttp = evhttp_new(loop);
    evhttp_set_timeout(evhttp, IDLE_S);
    evhttp_set_max_headers_size(evhttp, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(evhttp, (ev_ssize_t)plan->most_body_bytes);
    evhttp_set_bevcb(evhttp, open_bounded,
                     GSIZE_TO_POINTER(MOST_HEADER_BYTES + plan->most_body_bytes));
    evhttp_set_gencb(evhttp, plan->on_request, plan->context);

    uint16_t port = 0;
    g_autofree char *host = listen_split(plan->address, &port);
    errno = 0;
    if (evhttp_bind_socket(evhttp, host, port) == 0)
        return evhttp;
    bool taken = errno == EADDRINUSE;
    error_set(err, ERROR_CONFIG, "could not listen on %s: %s", plan->address,
              taken || errno == EACCES ? g_strerror(errno) : "this machine has no such address");
    if (taken)
        error_hint(err, "give each process a port of its own, with %sHOST:PORT", plan->flag);
    evhttp_free(evhttp);
    return NULL;
}

void listener_reply(struct evhttp_request *request, int status, const char *content_type,
                    const void *body, size_t size)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", content_type);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, size);
    evhttp_send_reply(request, status, NULL, NULL);
}
