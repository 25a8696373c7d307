#include "console/server.h"

#include "base/json.h"
#include "base/stop.h"
#include "console/access.h"
#include "console/actions.h"
#include "console/files.h"
#include "console/request.h"
#include "service/listener.h"

#include <event2/buffer.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MOST_BODY_BYTES = 256 * 1024,
    /* Of one pipeline's requests. Each that runs has a connection. */
    MOST_RUNNING = 4,
    MOST_WAITING = 32,

    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_CONFLICT = 409,
};

static const char *const safety_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

struct server {
    struct console *console;
    struct access *access;
    struct evhttp *evhttp;
    GHashTable *pools; /* from a pipeline's overview, or NULL for the other routes */
    /* Only the main thread may touch libevent, so the pools hand their calls back to it. */
    GAsyncQueue *finished;
    int finished_fd;
    struct event *on_finished;
};

struct call {
    /* libevent keeps this until it is answered, also when the client has gone. */
    struct evhttp_request *http;
    struct request *request;
    bool ok;
    struct error err;
};

static void add_header(struct evhttp_request *http, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(http), name, value);
}

static int status_of(const struct error *err)
{
    if (err->kind == ERROR_CONFIG)
        return HTTP_BADREQUEST;
    return err->kind == ERROR_TRANSIENT ? HTTP_SERVUNAVAIL : HTTP_CONFLICT;
}

/* Sends the reply, and frees the call. */
static void answer(struct call *call)
{
    struct request *request = call->request;
    GString *reply = request->reply;
    if (!call->ok) {
        log_redact_error(&call->err);
        g_string_assign(reply, "{");
        json_put_text(reply, "error", call->err.text);
        json_put_text(reply, "hint", *call->err.hint ? call->err.hint : NULL);
    }
    if (!request->status)
        request->status = call->ok ? HTTP_OK : status_of(&call->err);
    g_string_append(reply, "}\n");
    g_autofree char *redacted = log_redact(reply->str);
    g_autofree char *body = g_utf8_make_valid(redacted, -1);
    listener_reply(call->http, request->status, "application/json", body, strlen(body));
    request_free(request);
    g_free(call);
}

static void run_in_pool(void *pointer, void *context)
{
    struct call *call = pointer;
    struct server *server = context;
    struct request *request = call->request;
    if (stop_requested())
        error_set(&call->err, ERROR_TRANSIENT, "the console is stopping");
    else
        call->ok =
            (request->route->action ? actions_run : request->route->run)(request, &call->err);
    g_clear_pointer(&request->db, db_close);
    g_async_queue_push(server->finished, call);
    eventfd_write(server->finished_fd, 1);
}

static void answer_finished(evutil_socket_t fd, short events G_GNUC_UNUSED, void *context)
{
    struct server *server = context;
    eventfd_t count = 0;
    eventfd_read(fd, &count);
    for (struct call *call; (call = g_async_queue_try_pop(server->finished));)
        answer(call);
}

static bool hand_to_pool(struct server *server, struct call *call)
{
    struct overview *key = call->request->overview;
    GThreadPool *pool = g_hash_table_lookup(server->pools, key);
    if (!pool) {
        pool = g_thread_pool_new(run_in_pool, server, MOST_RUNNING, FALSE, NULL);
        g_hash_table_insert(server->pools, key, pool);
    }
    if (g_thread_pool_unprocessed(pool) < MOST_WAITING)
        return g_thread_pool_push(pool, call, NULL);
    error_set(&call->err, ERROR_TRANSIENT, "too many requests wait for this database");
    return FAIL_HINT(&call->err, "try again in a few seconds");
}

static const char *method_of(struct evhttp_request *http)
{
    enum evhttp_cmd_type method = evhttp_request_get_command(http);
    if (method == EVHTTP_REQ_POST)
        return "POST";
    return method == EVHTTP_REQ_GET || method == EVHTTP_REQ_HEAD ? "GET" : "other";
}

/* Checks the login, and reads the request. */
static bool admit(struct server *server, struct call *call, const char *path)
{
    struct request *request = call->request;
    enum role role = access_role(server->access, call->http);
    if (role == ROLE_NONE) {
        request->status = HTTP_UNAUTHORIZED;
        add_header(call->http, "WWW-Authenticate", "Bearer");
        error_set(&call->err, ERROR_CONFIG, "the token is missing or wrong");
        return FAIL_HINT(&call->err,
                         "open the link that `walpost console` printed at its start, or "
                         "send console.token as `Authorization: Bearer`");
    }
    request->may_act = role == ROLE_OPERATOR;
    const char *method = method_of(call->http);
    if (!request->may_act && !g_str_equal(method, "GET")) {
        request->status = HTTP_FORBIDDEN;
        error_set(&call->err, ERROR_CONFIG, "console.read_token may look, but not act");
        return FAIL_HINT(&call->err, "log in with console.token");
    }
    char *address = NULL;
    uint16_t port = 0;
    evhttp_connection_get_peer(evhttp_request_get_connection(call->http), &address, &port);
    g_strlcpy(request->client, address, sizeof request->client);
    struct evbuffer *input = evhttp_request_get_input_buffer(call->http);
    struct slice body = {(const char *)evbuffer_pullup(input, -1), evbuffer_get_length(input)};
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(call->http));
    return request_read(request, method, path, query, body, &call->err);
}

/* Some proxies take their path off a request and some leave it on. */
static const char *path_of(const struct server *server, struct evhttp_request *http)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    const char *prefix = access_prefix(server->access);
    if (!path || !*path)
        return "/";
    if (!g_str_has_prefix(path, prefix))
        return path;
    const char *rest = path + strlen(prefix);
    return *rest == '/' || !*rest ? rest : path;
}

static bool send_file(const struct server *server, struct evhttp_request *http, const char *path)
{
    if (!g_str_equal(method_of(http), "GET"))
        return false;
    /* The pages name each other relatively, which takes the last slash. */
    if (!*path) {
        g_autofree char *folder = g_strconcat(access_prefix(server->access), "/", NULL);
        add_header(http, "Location", folder);
        listener_reply(http, HTTP_MOVETEMP, "text/plain", "", 0);
        return true;
    }
    for (const struct console_file *file = console_files; file->path; file++) {
        if (g_str_equal(file->path, g_str_equal(path, "/") ? "/index.html" : path)) {
            listener_reply(http, HTTP_OK, file->content_type, file->data, file->size);
            return true;
        }
    }
    return false;
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct server *server = context;
    for (size_t i = 0; i < G_N_ELEMENTS(safety_headers); i++)
        add_header(http, safety_headers[i][0], safety_headers[i][1]);
    struct error refusal = {0};
    bool is_welcome = access_check_host(server->access, http, &refusal) &&
                      access_check_origin(server->access, http, &refusal);
    const char *path = path_of(server, http);
    if (is_welcome && send_file(server, http, path))
        return;

    struct call *call = g_new(struct call, 1);
    *call = (struct call){http, request_new(server->console), .err = refusal};
    if (!is_welcome) {
        call->request->status = HTTP_FORBIDDEN;
    } else if (!g_str_has_prefix(path, "/api/")) {
        call->request->status = HTTP_NOTFOUND;
        error_set(&call->err, ERROR_CONFIG, "there is no such page");
        error_hint(&call->err, "behind a proxy, set console.url to the address that people open");
    } else if (admit(server, call, path)) {
        if (call->request->route->is_instant)
            call->ok = call->request->route->run(call->request, &call->err);
        else if (hand_to_pool(server, call))
            return;
    }
    answer(call);
}

static void finish_pool(void *pool)
{
    g_thread_pool_free(pool, FALSE, TRUE);
}

struct server *server_start(struct event_base *loop, struct console *console, struct error *err)
{
    g_autofree struct server *server = g_new0(struct server, 1);
    const char *address = console->config->console.listen;
    struct listener_plan plan = {address, "--listen ", MOST_BODY_BYTES, on_request, server};
    server->evhttp = listener_open(loop, &plan, err);
    if (!server->evhttp)
        return NULL;
    /* Any method that libevent refused itself would get a page without the headers above. */
    evhttp_set_allowed_methods(server->evhttp, G_MAXUINT16);
    server->console = console;
    server->access = access_new(console->config);
    server->pools = g_hash_table_new_full(NULL, NULL, NULL, finish_pool);
    server->finished = g_async_queue_new();
    server->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    server->on_finished =
        event_new(loop, server->finished_fd, EV_READ | EV_PERSIST, answer_finished, server);
    event_add(server->on_finished, NULL);
    log_info("serving the console on %s", address);
    access_print_link(server->access);
    return g_steal_pointer(&server);
}

void server_stop(struct server *server)
{
    g_hash_table_unref(server->pools);
    answer_finished(server->finished_fd, EV_READ, server);
    evhttp_free(server->evhttp);
    event_free(server->on_finished);
    close(server->finished_fd);
    g_async_queue_unref(server->finished);
    access_free(server->access);
    g_free(server);
}
