#include "login/http.h"

#include <pthread.h>

enum {
    MOST_ANSWER_BYTES = 64 * 1024
};

static void start_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

void http_start_libcurl(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libcurl);
}

static int is_cancelled(void *cancel, curl_off_t to_get G_GNUC_UNUSED, curl_off_t got G_GNUC_UNUSED,
                        curl_off_t to_send G_GNUC_UNUSED, curl_off_t sent G_GNUC_UNUSED)
{
    return *(const atomic_bool *)cancel;
}

CURL *http_new(const atomic_bool *cancel)
{
    http_start_libcurl();
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)LOGIN_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "walpost/" WALPOST_VERSION);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, cancel);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, (long)(cancel == NULL));
    return easy;
}

static size_t take_bytes(char *data, size_t size, size_t count, void *context)
{
    GString *body = g_string_append_len(context, data, (gssize)(size * count));
    return body->len <= MOST_ANSWER_BYTES ? size * count : 0;
}

void http_collect(CURL *easy, GString *body)
{
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, body);
}

bool http_perform(CURL *easy, long *status, struct error *err)
{
    CURLcode result = curl_easy_perform(easy);
    if (result != CURLE_OK)
        return FAIL(err, ERROR_TRANSIENT, "%s", curl_easy_strerror(result));
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, status);
    return true;
}

void http_add_field(GString *form, const char *name, const char *value)
{
    if (!value)
        return;
    g_string_append_printf(form, "%s%s=", form->len > 0 ? "&" : "", name);
    g_string_append_uri_escaped(form, value, NULL, FALSE);
}
