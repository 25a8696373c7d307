/* Posts an event as a webhook. */
#include "inbox/handlers/handler.h"
#include "inbox/handlers/message/webhook.h"

enum {
    MOST_REPLY_BYTES = 64 * 1024, /* headers and body */
    KEPT_REPLY_BYTES = 1024,
    MOST_RETRY_AFTER_S = 24 * 3600,
    STATUS_TOO_MANY_REQUESTS = 429,
    STATUS_BAD_GATEWAY = 502,
    STATUS_UNAVAILABLE = 503,
    STATUS_GATEWAY_TIMEOUT = 504,
    STATUS_COUNT = 600,
};

struct state {
    struct webhook *webhook;
    bool is_final[STATUS_COUNT]; /* dead_on */
};

struct call {
    const struct state *state;
    struct webhook_request *request;
    struct curl_slist *headers;
    size_t reply_bytes;
    GString *reply;        /* the start of its body */
    int64_t retry_after_s; /* negative where the reply has none */
};

static void *open_handler(const struct handler_config *config, const char *folder G_GNUC_UNUSED,
                          struct error *err)
{
    g_autofree struct state *state = g_new0(struct state, 1);
    for (char **text = config->dead_on; *text; text++) {
        guint64 status = 0;
        if (!g_ascii_string_to_unsigned(*text, 10, 300, STATUS_COUNT - 1, &status, NULL)) {
            error_set(err, ERROR_CONFIG, "dead_on: \"%s\" is not a status from 300 to 599", *text);
            error_hint(err, "write it as in dead_on = 400, 404, 422");
            return NULL;
        }
        state->is_final[status] = true;
    }
    state->webhook = webhook_new(config, err);
    return state->webhook ? g_steal_pointer(&state) : NULL;
}

static void close_handler(void *state)
{
    webhook_free(((struct state *)state)->webhook);
    g_free(state);
}

/* libcurl reads this header too, but newer versions cap its value at six hours. */
static int64_t parse_retry_after(const char *text)
{
    if (*text && strspn(text, "0123456789.") == strlen(text))
        return MIN(g_ascii_strtoll(text, NULL, 10), MOST_RETRY_AFTER_S);
    time_t date = curl_getdate(text, NULL);
    if (date < 0)
        return -1;
    return CLAMP(date - g_get_real_time() / G_USEC_PER_SEC, 0, MOST_RETRY_AFTER_S);
}

/* A reply is read to its end only so that its connection can be used again. */
static size_t count_bytes(struct call *call, size_t bytes)
{
    call->reply_bytes += bytes;
    return call->reply_bytes <= MOST_REPLY_BYTES ? bytes : 0;
}

static size_t take_header(char *line, size_t size, size_t count, void *context)
{
    static const char name[] = "retry-after:";
    struct call *call = context;
    if (size * count > strlen(name) && g_ascii_strncasecmp(line, name, strlen(name)) == 0) {
        g_autofree char *value = g_strndup(line + strlen(name), size * count - strlen(name));
        call->retry_after_s = parse_retry_after(g_strstrip(value));
    }
    return count_bytes(call, size * count);
}

static size_t take_body(char *data, size_t size, size_t count, void *context)
{
    struct call *call = context;
    g_string_append_len(call->reply, data,
                        (gssize)MIN(size * count, KEPT_REPLY_BYTES - call->reply->len));
    return count_bytes(call, size * count);
}

static struct webhook_request *build(const struct state *state, struct fields *event,
                                     struct error *err)
{
    return webhook_build(state->webhook, event, g_get_real_time() / G_USEC_PER_SEC, err);
}

static void *prepare(const void *state, struct fields *event, const struct transfer *transfer,
                     struct error *err)
{
    struct webhook_request *request = build(state, event, err);
    if (!request)
        return NULL;
    struct call *call = g_new(struct call, 1);
    *call = (struct call){state, request, .reply = g_string_new(NULL), .retry_after_s = -1};
    /* Else a large body waits a second for a "100 Continue" that many servers never send. */
    call->headers = curl_slist_append(NULL, "Expect:");
    for (guint i = 0; i < request->headers->len; i++)
        call->headers = curl_slist_append(call->headers, request->headers->pdata[i]);

    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_URL, request->url->str);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->len);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body->str);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    return call;
}

static enum receiver_state receiver_of(long status, bool has_retry_after)
{
    if (has_retry_after && (status == STATUS_TOO_MANY_REQUESTS || status == STATUS_UNAVAILABLE))
        return RECEIVER_BUSY;
    return status >= STATUS_BAD_GATEWAY && status <= STATUS_GATEWAY_TIMEOUT ? RECEIVER_DOWN
                                                                            : RECEIVER_ANSWERED;
}

/* The status decides, even where the rest of the reply was too long or never came. */
static void judge(void *context, const struct transfer *transfer, struct verdict *verdict)
{
    const struct call *call = context;
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200 && transfer->result != CURLE_OK)
        return;
    if (status / 100 == 2) {
        verdict->outcome = OUTCOME_DONE;
        verdict->receiver = RECEIVER_ANSWERED;
        return;
    }
    bool is_final = status < STATUS_COUNT && call->state->is_final[status];
    verdict->outcome = is_final ? OUTCOME_DEAD : OUTCOME_RETRY;
    verdict->receiver =
        is_final ? RECEIVER_ANSWERED : receiver_of(status, call->retry_after_s >= 0);
    verdict->retry_after_ms = MAX(call->retry_after_s, 0) * 1000;
    verdict_keep_reply(verdict, (struct slice){call->reply->str, call->reply->len});
    error_set(&verdict->why, ERROR_TRANSIENT, "the receiver answered HTTP %ld", status);
    if (status / 100 == 3)
        error_hint(&verdict->why, "redirects are not followed; set url to the final address");
}

static void release(void *context)
{
    struct call *call = context;
    webhook_request_free(call->request);
    curl_slist_free_all(call->headers);
    g_string_free(call->reply, TRUE);
    g_free(call);
}

static void show_url(const char *url, bool is_secret, GString *out)
{
    const char *host = strstr(url, "://") + strlen("://");
    size_t host_size = strcspn(host, "/?#");
    const char *login_end = memrchr(host, '@', host_size);
    const char *shown = login_end ? login_end : host;
    g_string_append_printf(out, "POST %.*s%s%.*s%s\n", (int)(host - url), url,
                           login_end ? "***" : "", (int)(host + host_size - shown), shown,
                           is_secret ? "/***" : host + host_size);
}

static void show_header(const char *line, bool is_secret, GString *out)
{
    int name_size = (int)strcspn(line, ":;");
    if (g_regex_match_simple("^(content-type|webhook-\\w+|traceparent|tracestate):", line,
                             G_REGEX_CASELESS, 0))
        is_secret = false;
    else if (g_regex_match_simple("^[^:]*(auth|api-?key|token|secret|password|cookie)", line,
                                  G_REGEX_CASELESS, 0))
        is_secret = true;
    g_string_append_printf(out, "%.*s:%s\n", name_size, line,
                           is_secret ? " ***" : line + name_size + 1);
}

static bool show(const void *state, struct fields *event, struct hidden hidden, GString *out,
                 struct error *err)
{
    GUARD(webhook_request_free) struct webhook_request *request = build(state, event, err);
    if (!request)
        return false;
    show_url(request->url->str, hidden.url, out);
    for (guint i = 0; i < request->headers->len; i++)
        show_header(request->headers->pdata[i], hidden.headers, out);
    g_string_append_printf(out, "\n%s\n", request->body->str);
    return true;
}

const struct handler_kind http_handler = {
    .concurrency = 256,
    .plain_scheme = "http",
    .secure_scheme = "https",
    .open = open_handler,
    .close = close_handler,
    .prepare = prepare,
    .judge = judge,
    .release = release,
    .show = show,
};
