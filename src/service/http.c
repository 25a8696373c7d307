#include "service/http.h"

#include "base/metrics.h"
#include "base/pipeline.h"
#include "service/probe.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

enum {
    IDLE_S = 10,
    MAX_REQUEST_BYTES = 16 * 1024,
};

static int answer(const struct config *config, const char *path, GString *body)
{
    g_autoptr(GArray) reports = health_reports();
    int64_t stuck_after_ms = config->http.stuck_after_ms;
    if (g_strcmp0(path, "/healthz") == 0)
        return probe_alive(reports, stuck_after_ms, body) ? HTTP_OK : HTTP_SERVUNAVAIL;
    if (g_strcmp0(path, "/readyz") == 0)
        return probe_ready(reports, stuck_after_ms, body) ? HTTP_OK : HTTP_SERVUNAVAIL;
    if (g_strcmp0(path, "/metrics") == 0) {
        probe_set_gauges(reports, stuck_after_ms);
        g_autoptr(GPtrArray) pipelines = g_ptr_array_new();
        g_ptr_array_add(pipelines, pipeline_current());
        metrics_render(body, pipelines);
        return HTTP_OK;
    }
    g_string_append(body, "walpost serves /metrics, /healthz and /readyz\n");
    return HTTP_NOTFOUND;
}

static void on_request(struct evhttp_request *request, void *config)
{
    g_autoptr(GString) body = g_string_new(NULL);
    int code = answer(config, evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)), body);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET)
        evbuffer_add(evhttp_request_get_output_buffer(request), body->str, body->len);
    evhttp_send_reply(request, code, NULL, NULL);
}

/* libevent goes on reading while an answer waits for a client that takes none. */
static struct bufferevent *open_bounded(struct event_base *loop, void *unused G_GNUC_UNUSED)
{
    struct bufferevent *connection = bufferevent_socket_new(loop, -1, 0);
    bufferevent_setwatermark(connection, EV_READ, 0, 2 * (size_t)MAX_REQUEST_BYTES);
    return connection;
}

static void log_line(int severity G_GNUC_UNUSED, const char *text)
{
    log_debug("libevent: %s", text);
}

struct evhttp *http_start(struct event_base *loop, const struct config *config, struct error *err)
{
    event_set_log_callback(log_line);
    struct evhttp *server = evhttp_new(loop);
    evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_timeout(server, IDLE_S);
    evhttp_set_max_headers_size(server, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(server, MAX_REQUEST_BYTES);
    evhttp_set_bevcb(server, open_bounded, NULL);
    evhttp_set_gencb(server, on_request, (void *)config);

    uint16_t port = 0;
    g_autofree char *host = http_listen_address(&config->http, &port);
    errno = 0;
    if (evhttp_bind_socket(server, host, port) == 0) {
        log_info("serving /metrics, /healthz and /readyz on %s", config->http.listen);
        return server;
    }
    bool taken = errno == EADDRINUSE;
    error_set(err, ERROR_CONFIG, "could not listen on %s: %s", config->http.listen,
              taken || errno == EACCES ? g_strerror(errno) : "this machine has no such address");
    if (taken)
        error_hint(err, "give each process a port of its own, with --set http.listen=HOST:PORT");
    evhttp_free(server);
    return NULL;
}
