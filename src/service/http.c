#include "service/http.h"

#include "base/metrics.h"
#include "base/pipeline.h"
#include "service/listener.h"
#include "service/probe.h"

enum {
    MOST_BODY_BYTES = 16 * 1024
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
    listener_reply(request, code, "text/plain; version=0.0.4; charset=utf-8", body->str, body->len);
}

struct http_server *http_start(struct event_base *loop, const struct http_config *config,
                               const GPtrArray *pipelines, struct error *err)
{
    g_autofree struct http_server *server = g_new(struct http_server, 1);
    struct listener_plan plan = {config->listen, "--set http.listen=", MOST_BODY_BYTES, on_request,
                                 server};
    *server = (struct http_server){listener_open(loop, &plan, err), config, pipelines};
    if (!server->evhttp)
        return NULL;
    evhttp_set_allowed_methods(server->evhttp, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    log_info("serving /metrics, /healthz and /readyz on %s", config->listen);
    return g_steal_pointer(&server);
}

void http_stop(struct http_server *server)
{
    evhttp_free(server->evhttp);
    g_free(server);
}
