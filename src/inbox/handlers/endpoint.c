#include "inbox/handlers/endpoint.h"

#include "base/text.h"
#include "config/rotation.h"
#include "inbox/handlers/message/render.h"

enum {
    CHECK_TIMEOUT_MS = 10000
};

static bool has_scheme(const char *url, const char *scheme)
{
    return g_strcmp0(g_uri_peek_scheme(url), scheme) == 0;
}

static bool is_url(const char *text)
{
    struct error ignored;
    struct render_part *parts = render_compile(text, ESCAPE_PERCENT, &ignored);
    if (!parts)
        return false;
    g_autoptr(GString) sample = g_string_new(NULL);
    render_sample(parts, "x", sample);
    render_free(parts);
    CURLU *url = curl_url();
    bool ok = curl_url_set(url, CURLUPART_URL, sample->str, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    return ok;
}

/* A URL may hold a token, so no message quotes it. */
static bool check_connection(const struct endpoint *endpoint, struct error *err)
{
    const struct handler_config *handler = endpoint->handler;
    const struct handler_kind *kind = endpoint->kind;
    bool is_secure = has_scheme(handler->url, kind->secure_scheme);
    if (!is_secure && !has_scheme(handler->url, kind->plain_scheme))
        return FAIL(err, ERROR_CONFIG, "url starts with neither %s:// nor %s://",
                    kind->plain_scheme, kind->secure_scheme);
    if (!is_url(handler->url)) {
        error_set(err, ERROR_CONFIG, "url is not a valid URL");
        return FAIL_HINT(err, "check its host and port, write a space as %%20, and put a login in "
                              "username and password");
    }
    if (is_secure && handler->starttls == STARTTLS_OFF)
        return FAIL(err, ERROR_CONFIG, "starttls = off needs an smtp:// url");
    const char *login_url = endpoint->oauth ? oauth_url(endpoint->oauth) : "";
    bool login_is_secure = has_scheme(login_url, "https");
    if (endpoint->oauth &&
        (!is_url(login_url) || !(login_is_secure || has_scheme(login_url, "http"))))
        return FAIL(err, ERROR_CONFIG, "oauth_url is not a valid http:// or https:// URL");
    bool uses_tls =
        is_secure || login_is_secure || (kind->has_starttls && handler->starttls != STARTTLS_OFF);
    if (handler->ca && !uses_tls)
        return FAIL(err, ERROR_CONFIG, "ca is set, but the connection does not use TLS");
    if (handler->ca && !strstr(handler->ca, "CERTIFICATE-----")) {
        error_set(err, ERROR_CONFIG, "ca holds no PEM certificate");
        return FAIL_HINT(err, "give the path of a PEM file as ca_file");
    }
    return true;
}

static bool add_service_account(const struct handler_config *handler, struct oauth_grant *grant,
                                struct error *err)
{
    if (grant->client_id || grant->client_secret)
        return FAIL(err, ERROR_CONFIG, "oauth_service_account takes no client id or secret");
    if (!grant->scope) {
        error_set(err, ERROR_CONFIG, "oauth_service_account needs oauth_scope");
        return FAIL_HINT(err, "FCM's is https://www.googleapis.com/auth/firebase.messaging");
    }
    if (!(grant->account = service_account_parse(handler->oauth_service_account, err)))
        return FAIL_PREFIX(err, "oauth_service_account");
    if (!grant->url)
        grant->url = grant->account->token_url;
    return true;
}

static bool open_oauth(struct endpoint *endpoint, struct error *err)
{
    const struct handler_config *handler = endpoint->handler;
    struct oauth_grant grant = {handler->oauth_url, handler->oauth_client_id,
                                handler->oauth_client_secret, handler->oauth_scope,
                                handler->oauth_audience};
    if (!grant.url && !grant.client_id && !grant.client_secret && !grant.scope && !grant.audience &&
        !handler->oauth_service_account)
        return true;
    if (handler->username)
        return FAIL(err, ERROR_CONFIG, "a handler logs in by username or by OAuth, not by both");
    if (handler->oauth_service_account && !add_service_account(handler, &grant, err))
        return false;
    endpoint->oauth = oauth_new(&grant);
    if (!grant.url || (!grant.account && (!grant.client_id || !grant.client_secret)))
        return FAIL(err, ERROR_CONFIG,
                    "OAuth needs oauth_url, oauth_client_id and oauth_client_secret, or else an "
                    "oauth_service_account_file with a token_uri");
    return true;
}

static char *folder_of(const struct config *config)
{
    if (!config->path)
        return NULL;
    g_autofree char *path = g_canonicalize_filename(config->path, NULL);
    return g_file_test(path, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&path)
                                                 : g_path_get_dirname(path);
}

static bool open_parts(struct endpoint *endpoint, const struct config *config, struct error *err)
{
    const struct handler_config *handler = endpoint->handler;
    g_autofree char *folder = folder_of(config);
    if (!(endpoint->state = endpoint->kind->open(handler, folder, err)))
        return false;
    return open_oauth(endpoint, err) && check_connection(endpoint, err);
}

struct endpoint *endpoint_open(const struct config *config, const struct handler_config *handler,
                               struct error *err)
{
    http_start_libcurl();
    GUARD(endpoint_unref) struct endpoint *endpoint = g_atomic_rc_box_new0(struct endpoint);
    endpoint->handler = handler;
    endpoint->kind = handler_kind_of(handler);
    if (open_parts(endpoint, config, err))
        return g_steal_pointer(&endpoint);
    error_prefix(err, "[" HANDLER_PREFIX "%s]", handler->name);
    return NULL;
}

struct endpoint *endpoint_reopen(const struct config *config, const char *name, struct error *err)
{
    GUARD(config_free) struct config *reread = config_reread(config, err);
    const struct handler_config *handler = reread ? handler_named(reread, name, err) : NULL;
    struct endpoint *endpoint = handler ? endpoint_open(reread, handler, err) : NULL;
    if (endpoint)
        endpoint->reread = g_steal_pointer(&reread);
    return endpoint;
}

struct endpoint *endpoint_ref(struct endpoint *endpoint)
{
    return g_atomic_rc_box_acquire(endpoint);
}

static void clear_endpoint(void *pointer)
{
    struct endpoint *endpoint = pointer;
    if (endpoint->state)
        endpoint->kind->close(endpoint->state);
    g_clear_pointer(&endpoint->oauth, oauth_free);
    g_clear_pointer(&endpoint->reread, config_free);
}

void endpoint_unref(struct endpoint *endpoint)
{
    g_atomic_rc_box_release_full(endpoint, clear_endpoint);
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

static int note_connection(void *transfer, char *server_address G_GNUC_UNUSED,
                           char *own_address G_GNUC_UNUSED, int server_port G_GNUC_UNUSED,
                           int own_port G_GNUC_UNUSED)
{
    ((struct transfer *)transfer)->connected = true;
    return CURL_PREREQFUNC_OK;
}

void endpoint_set_up(const struct endpoint *endpoint, struct transfer *transfer)
{
    const struct handler_config *handler = endpoint->handler;
    /* Fields stand after the host, and prepare() puts them in. */
    g_autofree char *fixed_url = g_strndup(handler->url, strcspn(handler->url, "{"));
    CURL *easy = transfer->easy;
    *transfer = (struct transfer){easy};
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->reason);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, note_connection);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_URL, fixed_url);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "walpost/" WALPOST_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)handler->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_USERNAME, handler->username);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, handler->password);
    set_trust(easy, handler->ca);
    if (endpoint->kind->set_up)
        endpoint->kind->set_up(endpoint->state, easy);
}

void endpoint_explain(const struct endpoint *endpoint, const struct transfer *transfer,
                      struct error *err)
{
    const struct handler_config *handler = endpoint->handler;
    CURLcode result = transfer->result;
    const char *reason = transfer->reason;
    error_set(err, ERROR_TRANSIENT, "%s", *reason ? reason : curl_easy_strerror(result));
    if (result == CURLE_OPERATION_TIMEDOUT)
        error_prefix(err, "no answer within the timeout of %s",
                     duration_text(handler->timeout_ms).text);
    else if (result == CURLE_PEER_FAILED_VERIFICATION)
        error_hint(err,
                   "the url must name the host as its certificate does; for a private CA, set "
                   "ca_file%s",
                   endpoint->kind->has_starttls &&
                           has_scheme(handler->url, endpoint->kind->plain_scheme)
                       ? "; for localhost, set starttls = off"
                       : "");
    else if (result == CURLE_USE_SSL_FAILED)
        error_hint(err,
                   "turn STARTTLS on at the server, or set starttls = off to send in the clear");
    else if (result == CURLE_LOGIN_DENIED)
        error_hint(err, "check username and password");
}

enum oauth_result endpoint_take_token(const struct endpoint *endpoint,
                                      const struct transfer *transfer, struct verdict *verdict)
{
    *verdict = (struct verdict){OUTCOME_RETRY, RECEIVER_DOWN};
    enum oauth_result result = OAUTH_FAILED;
    struct slice refusal = slice_of("");
    if (transfer->result == CURLE_OK)
        result = oauth_take_answer(endpoint->oauth, transfer->easy, &refusal, &verdict->why);
    else
        endpoint_explain(endpoint, transfer, &verdict->why);
    verdict_keep_reply(verdict, refusal);
    if (result == OAUTH_FAILED)
        error_prefix(&verdict->why, "could not get an OAuth token");
    return result;
}

static bool try_login(const struct endpoint *endpoint, struct transfer *transfer, struct error *err)
{
    struct verdict verdict;
    enum oauth_result result = OAUTH_ASK_AGAIN;
    while (result == OAUTH_ASK_AGAIN) {
        endpoint_set_up(endpoint, transfer);
        oauth_prepare(endpoint->oauth, transfer->easy);
        transfer->result = curl_easy_perform(transfer->easy);
        result = endpoint_take_token(endpoint, transfer, &verdict);
        curl_easy_reset(transfer->easy);
    }
    if (result == OAUTH_FAILED)
        *err = verdict.why;
    return result == OAUTH_LOGGED_IN;
}

static bool try_connection(const struct endpoint *endpoint, struct transfer *transfer,
                           struct error *err)
{
    endpoint_set_up(endpoint, transfer);
    curl_easy_setopt(transfer->easy, CURLOPT_CONNECT_ONLY, 1L);
    transfer->result = curl_easy_perform(transfer->easy);
    if (transfer->result != CURLE_OK)
        endpoint_explain(endpoint, transfer, err);
    return transfer->result == CURLE_OK;
}

bool endpoint_try(const struct config *config, const struct handler_config *handler,
                  struct error *err)
{
    struct handler_config hurried = *handler;
    hurried.timeout_ms = MIN(handler->timeout_ms, CHECK_TIMEOUT_MS);
    GUARD(endpoint_unref) struct endpoint *endpoint = endpoint_open(config, &hurried, err);
    if (!endpoint)
        return false;
    struct transfer transfer = {curl_easy_init()};
    bool ok = (!endpoint->oauth || try_login(endpoint, &transfer, err)) &&
              try_connection(endpoint, &transfer, err);
    curl_easy_cleanup(transfer.easy);
    return ok;
}
