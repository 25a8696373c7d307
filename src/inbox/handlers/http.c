/* Posts an event as a webhook. */
#include "inbox/handlers/handler.h"
#include "inbox/handlers/message/webhook.h"

enum {
    MOST_REPLY_BYTES = 64 * 1024, /* headers and body */
    MOST_RETRY_AFTER_S = 24 * 3600,
    STATUS_GONE = 410,
};

struct call {
    struct webhook_request *request;
    struct curl_slist *headers;
    size_t reply_bytes;
};

static void *open_handler(const struct handler_config *config, struct error *err)
{
    return webhook_new(config, err);
}

static void close_handler(void *webhook)
{
    webhook_free(webhook);
}

/* A reply is read only so that its connection can be used again. It may echo the payload, so none
 * of it is kept. */
static size_t discard(char *data G_GNUC_UNUSED, size_t size, size_t count, void *context)
{
    struct call *call = context;
    call->reply_bytes += size * count;
    return call->reply_bytes <= MOST_REPLY_BYTES ? size * count : 0;
}

static void *prepare(const void *webhook, struct fields *event, CURL *easy, struct error *err)
{
    struct webhook_request *request =
        webhook_build(webhook, event, g_get_real_time() / G_USEC_PER_SEC, err);
    if (!request)
        return NULL;
    struct call *call = g_new0(struct call, 1);
    call->request = request;
    /* Else a large body waits a second for a "100 Continue" that many servers never send. */
    call->headers = curl_slist_append(NULL, "Expect:");
    for (guint i = 0; i < request->headers->len; i++)
        call->headers = curl_slist_append(call->headers, request->headers->pdata[i]);

    curl_easy_setopt(easy, CURLOPT_URL, request->url->str);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "walpost/" WALPOST_VERSION);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->len);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body->str);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, discard);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
    return call;
}

/* The status decides, even where the rest of the reply was too long or never came. */
static void judge(void *call G_GNUC_UNUSED, CURL *easy, CURLcode result, struct verdict *verdict)
{
    long status = 0;
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    if (status < 200 && result != CURLE_OK)
        return;
    if (status / 100 == 2) {
        verdict->outcome = OUTCOME_DONE;
        return;
    }
    verdict->outcome = status == STATUS_GONE ? OUTCOME_DEAD : OUTCOME_RETRY;
    verdict->retry_after_ms = CLAMP(retry_after_s, 0, MOST_RETRY_AFTER_S) * 1000;
    error_set(&verdict->why, ERROR_TRANSIENT, "the receiver answered HTTP %ld", status);
    if (status / 100 == 3)
        error_hint(&verdict->why, "redirects are not followed; set url to the final address");
}

static void release(void *context)
{
    struct call *call = context;
    webhook_request_free(call->request);
    curl_slist_free_all(call->headers);
    g_free(call);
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
};
