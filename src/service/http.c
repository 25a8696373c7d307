#include "service/http.h"

#include "base/metrics.h"
#include "base/pipeline.h"
#include "service/probe.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>

enum {
    IDLE_S = 10,
    MAX_REQUEST_BYTES = 16 * 1024,
};

struct http_server {
    struct evhttp *evhttp;
    const struct http_config *config;
    const GPtrArray *pipelines;
};

typedef bool probe_fn(const GArray *reports, int64_t stuck_after_ms, GString *body);

static GArray *reports_of(struct pipeline *pipeline)
{
    struct pipeline *own = pipeline_enter(pipeline);
    GArray *reports = health_reports();
    pipeline_enter(own);
    return reports;
}

static int probe_one(const struct http_server *server, struct pipeline *pipeline, probe_fn *probe,
                     GString *body)
{
    g_autoptr(GArray) reports = reports_of(pipeline);
    return probe(reports, server->config->stuck_after_ms, body) ? HTTP_OK : HTTP_SERVUNAVAIL;
}

/* A failed probe makes Kubernetes restart the process or halt a rollout, which would let one
 * pipeline hold up the others. So the process passes as long as any of them does. */
static int probe_all(const struct http_server *server, probe_fn *probe, GString *body)
{
    if (server->pipelines->len == 1)
        return probe_one(server, server->pipelines->pdata[0], probe, body);
    int code = HTTP_SERVUNAVAIL;
    for (guint i = 0; i < server->pipelines->len; i++) {
        struct pipeline *pipeline = server->pipelines->pdata[i];
        g_string_append_printf(body, "%s[%s] ", i ? "\n" : "", pipeline->name);
        if (probe_one(server, pipeline, probe, body) == HTTP_OK)
            code = HTTP_OK;
    }
    return code;
}

static int answer_probe(const struct http_server *server, const char *query, probe_fn *probe,
                        GString *body)
{
    g_autoptr(GHashTable) parameters = query ? g_uri_parse_params(query, -1, "&", 0, NULL) : NULL;
    const char *name = parameters ? g_hash_table_lookup(parameters, "pipeline") : NULL;
    if (!name)
        return probe_all(server, probe, body);
    for (guint i = 0; i < server->pipelines->len; i++) {
        struct pipeline *pipeline = server->pipelines->pdata[i];
        if (g_strcmp0(pipeline->name, name) == 0)
            return probe_one(server, pipeline, probe, body);
    }
    g_string_append(body, "this process has no pipeline of that name\n");
    return HTTP_NOTFOUND;
}

static int answer_metrics(const struct http_server *server, GString *body)
{
    for (guint i = 0; i < server->pipelines->len; i++) {
        struct pipeline *own = pipeline_enter(server->pipelines->pdata[i]);
        g_autoptr(GArray) reports = health_reports();
        probe_set_gauges(reports, server->config->stuck_after_ms);
        pipeline_enter(own);
    }
    metrics_render(body, server->pipelines);
    return HTTP_OK;
}

static int answer(const struct http_server *server, const struct evhttp_uri *uri, GString *body)
{
    const char *path = evhttp_uri_get_path(uri);
    if (g_strcmp0(path, "/healthz") == 0)
        return answer_probe(server, evhttp_uri_get_query(uri), probe_alive, body);
    if (g_strcmp0(path, "/readyz") == 0)
        return answer_probe(server, evhttp_uri_get_query(uri), probe_ready, body);
    if (g_strcmp0(path, "/metrics") == 0)
        return answer_metrics(server, body);
    g_string_append(body, "walpost serves /metrics, /healthz and /readyz\n");
    return HTTP_NOTFOUND;
}

static void on_request(struct evhttp_request *request, void *server)
{
    g_autoptr(GString) body = g_string_new(NULL);
    int code = answer(server, evhttp_request_get_evhttp_uri(request), body);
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

struct http_server *http_start(struct event_base *loop, const struct http_config *config,
                               const GPtrArray *pipelines, struct error *err)
{
    event_set_log_callback(log_line);
    struct evhttp *evhttp = evhttp_new(loop);
    struct http_server *server = g_new(struct http_server, 1);
    *server = (struct http_server){evhttp, config, pipelines};
    evhttp_set_allowed_methods(evhttp, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_timeout(evhttp, IDLE_S);
    evhttp_set_max_headers_size(evhttp, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(evhttp, MAX_REQUEST_BYTES);
    evhttp_set_bevcb(evhttp, open_bounded, NULL);
    evhttp_set_gencb(evhttp, on_request, server);

    uint16_t port = 0;
    g_autofree char *host = http_listen_address(config, &port);
    errno = 0;
    if (evhttp_bind_socket(evhttp, host, port) == 0) {
        log_info("serving /metrics, /healthz and /readyz on %s", config->listen);
        return server;
    }
    bool taken = errno == EADDRINUSE;
    error_set(err, ERROR_CONFIG, "could not listen on %s: %s", config->listen,
              taken || errno == EACCES ? g_strerror(errno) : "this machine has no such address");
    if (taken)
        error_hint(err, "give each process a port of its own, with --set http.listen=HOST:PORT");
    http_stop(server);
    return NULL;
}

void http_stop(struct http_server *server)
{
    evhttp_free(server->evhttp);
    g_free(server);
}
