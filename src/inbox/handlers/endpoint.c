#include "inbox/handlers/endpoint.h"

#include "base/text.h"
#include "inbox/handlers/message/render.h"

#include <pthread.h>

enum {
    CHECK_TIMEOUT_MS = 10000
};

static void start_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static bool has_scheme(const char *url, const char *scheme)
{
    return g_strcmp0(g_uri_peek_scheme(url), scheme) == 0;
}

static bool is_url(const char *text)
{
    struct template_part *parts = template_parse(text);
    g_autoptr(GString) sample = g_string_new(NULL);
    render_sample(parts, "x", sample);
    template_free(parts);
    CURLU *url = curl_url();
    bool ok = curl_url_set(url, CURLUPART_URL, sample->str, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    return ok;
}

/* A URL may hold a token, so no message quotes it. */
static bool check_connection(const struct handler_config *handler, struct error *err)
{
    const struct handler_kind *kind = handler_kind_of(handler);
    bool is_secure = has_scheme(handler->url, kind->secure_scheme);
    if (!is_secure && !has_scheme(handler->url, kind->plain_scheme))
        return FAIL(err, ERROR_CONFIG, "url starts with neither %s:// nor %s://",
                    kind->plain_scheme, kind->secure_scheme);
    if (handler->kind == HANDLER_SMTP && strchr(handler->url, '{'))
        return FAIL(err, ERROR_CONFIG, "the url of a mail server cannot hold a field");
    if (!is_url(handler->url)) {
        error_set(err, ERROR_CONFIG, "url is not a valid URL");
        return FAIL_HINT(err, "check its host and port, write a space as %%20, and put a login in "
                              "username and password");
    }
    if (is_secure && handler->starttls == STARTTLS_OFF)
        return FAIL(err, ERROR_CONFIG, "starttls = off needs an smtp:// url");
    bool uses_tls =
        is_secure || (handler->kind == HANDLER_SMTP && handler->starttls != STARTTLS_OFF);
    if (handler->ca && !uses_tls)
        return FAIL(err, ERROR_CONFIG, "ca is set, but the connection does not use TLS");
    if (handler->ca && !strstr(handler->ca, "CERTIFICATE-----")) {
        error_set(err, ERROR_CONFIG, "ca holds no PEM certificate");
        return FAIL_HINT(err, "give the path of a PEM file as ca_file");
    }
    return true;
}

void *endpoint_open(const struct handler_config *handler, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libcurl);
    void *state = handler_kind_of(handler)->open(handler, err);
    if (state && check_connection(handler, err))
        return state;
    if (state)
        handler_kind_of(handler)->close(state);
    error_prefix(err, "[" HANDLER_PREFIX "%s]", handler->name);
    return NULL;
}

static long starttls_level(const struct handler_config *handler)
{
    bool logs_in = handler->username || strchr(handler->url, '@');
    if (handler->starttls == STARTTLS_OFF)
        return CURLUSESSL_NONE;
    return handler->starttls == STARTTLS_REQUIRED || logs_in ? CURLUSESSL_ALL : CURLUSESSL_TRY;
}

static void set_trust(CURL *easy, char *ca)
{
    if (ca) {
        struct curl_blob blob = {ca, strlen(ca), CURL_BLOB_NOCOPY};
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob);
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    }
    /* With a folder beside the system's bundle, libcurl parses the bundle for each connection. */
    if (ca || curl_version_info(CURLVERSION_NOW)->cainfo)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
}

CURL *endpoint_connection(const struct handler_config *handler, char reason[CURL_ERROR_SIZE])
{
    /* Fields stand after the host, and prepare() puts them in. */
    g_autofree char *fixed_url = g_strndup(handler->url, strcspn(handler->url, "{"));
    CURL *easy = curl_easy_init();
    *reason = '\0';
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, reason);
    curl_easy_setopt(easy, CURLOPT_URL, fixed_url);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)handler->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_USERNAME, handler->username);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, handler->password);
    if (handler->kind == HANDLER_SMTP)
        curl_easy_setopt(easy, CURLOPT_USE_SSL, starttls_level(handler));
    set_trust(easy, handler->ca);
    return easy;
}

void endpoint_explain(const struct handler_config *handler, CURLcode result, const char *reason,
                      struct error *err)
{
    error_set(err, ERROR_TRANSIENT, "%s", *reason ? reason : curl_easy_strerror(result));
    if (result == CURLE_OPERATION_TIMEDOUT)
        error_prefix(err, "no answer within the timeout of %s",
                     duration_text(handler->timeout_ms).text);
    else if (result == CURLE_PEER_FAILED_VERIFICATION)
        error_hint(err,
                   "the url must name the host as its certificate does; for a private CA, set "
                   "ca_file%s",
                   has_scheme(handler->url, "smtp") ? "; for localhost, set starttls = off" : "");
    else if (result == CURLE_USE_SSL_FAILED)
        error_hint(err,
                   "turn STARTTLS on at the server, or set starttls = off to send in the clear");
    else if (result == CURLE_LOGIN_DENIED)
        error_hint(err, "check username and password");
}

bool endpoint_check(const struct handler_config *handler, struct error *err)
{
    void *state = endpoint_open(handler, err);
    if (!state)
        return false;
    handler_kind_of(handler)->close(state);

    struct handler_config hurried = *handler;
    hurried.timeout_ms = MIN(handler->timeout_ms, CHECK_TIMEOUT_MS);
    char reason[CURL_ERROR_SIZE];
    CURL *easy = endpoint_connection(&hurried, reason);
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    CURLcode result = curl_easy_perform(easy);
    if (result != CURLE_OK)
        endpoint_explain(&hurried, result, reason, err);
    curl_easy_cleanup(easy);
    return result == CURLE_OK;
}
