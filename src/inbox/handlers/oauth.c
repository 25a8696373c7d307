#include "inbox/handlers/oauth.h"

#include "base/clock.h"
#include "inbox/handlers/message/jwt.h"

enum {
    MOST_ANSWER_BYTES = 64 * 1024,
    USUAL_LIFETIME_S = 3600, /* where the server names none */
    MOST_LIFETIME_S = 24 * 3600,
    RENEW_EARLY_MS = 60000,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
};

struct oauth {
    const struct handler_config *handler;
    struct service_account *account; /* NULL for the client-credentials grant */
    const char *url;
    /* RFC 6749 has every server take the secret by Basic authentication, but some take it only in
     * the form. So both are tried, and the one that works is kept. */
    bool secret_in_form, tried_other_place;
    GString *answer;
    int64_t asked_ms;
    char *token;
    int64_t renew_ms;
};

GUARD_DEFINE(oauth, oauth_free)

bool oauth_is_configured(const struct handler_config *handler)
{
    return handler->oauth_url || handler->oauth_client_id || handler->oauth_client_secret ||
           handler->oauth_scope || handler->oauth_audience || handler->oauth_service_account;
}

static bool open_service_account(struct oauth *oauth, struct error *err)
{
    const struct handler_config *handler = oauth->handler;
    if (handler->oauth_client_id || handler->oauth_client_secret)
        return FAIL(err, ERROR_CONFIG, "oauth_service_account takes no client id or secret");
    if (!handler->oauth_scope) {
        error_set(err, ERROR_CONFIG, "oauth_service_account needs oauth_scope");
        return FAIL_HINT(err, "FCM's is https://www.googleapis.com/auth/firebase.messaging");
    }
    if (!(oauth->account = service_account_parse(handler->oauth_service_account, err)))
        return FAIL_PREFIX(err, "oauth_service_account");
    if (!oauth->url)
        oauth->url = oauth->account->token_url;
    if (!oauth->url)
        return FAIL(err, ERROR_CONFIG, "oauth_service_account has no token_uri, so set oauth_url");
    return true;
}

static bool open_grant(struct oauth *oauth, struct error *err)
{
    const struct handler_config *handler = oauth->handler;
    if (handler->username)
        return FAIL(err, ERROR_CONFIG, "a handler logs in by username or by OAuth, not by both");
    if (handler->oauth_service_account)
        return open_service_account(oauth, err);
    if (!handler->oauth_url || !handler->oauth_client_id || !handler->oauth_client_secret)
        return FAIL(err, ERROR_CONFIG,
                    "OAuth needs oauth_url, oauth_client_id and oauth_client_secret, or else "
                    "oauth_service_account_file");
    return true;
}

struct oauth *oauth_new(const struct handler_config *handler, struct error *err)
{
    GUARD(oauth_free) struct oauth *oauth = g_new(struct oauth, 1);
    *oauth = (struct oauth){handler, .url = handler->oauth_url, .answer = g_string_new(NULL)};
    return open_grant(oauth, err) ? g_steal_pointer(&oauth) : NULL;
}

void oauth_free(struct oauth *oauth)
{
    g_clear_pointer(&oauth->account, service_account_free);
    g_string_free(oauth->answer, TRUE);
    g_free(oauth->token);
    g_free(oauth);
}

const char *oauth_url(const struct oauth *oauth)
{
    return oauth->url;
}

const char *oauth_token(const struct oauth *oauth)
{
    return clock_ms() < oauth->renew_ms ? oauth->token : NULL;
}

void oauth_forget(struct oauth *oauth, const char *token)
{
    if (g_strcmp0(oauth->token, token) == 0)
        oauth->renew_ms = 0;
}

static void add_field(GString *form, const char *name, const char *value)
{
    if (!value)
        return;
    g_string_append_printf(form, "%s%s=", form->len > 0 ? "&" : "", name);
    g_string_append_uri_escaped(form, value, NULL, FALSE);
}

static void add_client_credentials(const struct oauth *oauth, GString *form, CURL *easy)
{
    const struct handler_config *handler = oauth->handler;
    add_field(form, "grant_type", "client_credentials");
    add_field(form, "scope", handler->oauth_scope);
    add_field(form, "audience", handler->oauth_audience);
    if (oauth->secret_in_form) {
        add_field(form, "client_id", handler->oauth_client_id);
        add_field(form, "client_secret", handler->oauth_client_secret);
        return;
    }
    g_autofree char *id = g_uri_escape_string(handler->oauth_client_id, NULL, FALSE);
    g_autofree char *secret = g_uri_escape_string(handler->oauth_client_secret, NULL, FALSE);
    curl_easy_setopt(easy, CURLOPT_USERNAME, id);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, secret);
}

static size_t take_bytes(char *data, size_t size, size_t count, void *context)
{
    GString *answer = g_string_append_len(context, data, (gssize)(size * count));
    return answer->len <= MOST_ANSWER_BYTES ? size * count : 0;
}

void oauth_prepare(struct oauth *oauth, CURL *easy)
{
    const struct handler_config *handler = oauth->handler;
    g_autoptr(GString) form = g_string_new(NULL);
    if (oauth->account) {
        g_autofree char *assertion =
            jwt_assertion(oauth->account, handler->oauth_scope,
                          handler->oauth_audience ? handler->oauth_audience : oauth->url,
                          g_get_real_time() / G_USEC_PER_SEC);
        add_field(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        add_field(form, "assertion", assertion);
    } else {
        add_client_credentials(oauth, form, easy);
    }
    oauth->asked_ms = clock_ms();
    curl_easy_setopt(easy, CURLOPT_URL, oauth->url);
    curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, form->str);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, g_string_truncate(oauth->answer, 0));
}

static char *text_member(const struct json *object, const char *name)
{
    const struct json *member = json_member(object, name);
    return member && member->type != JSON_NULL ? json_dup_text(member) : NULL;
}

static bool keep_token(struct oauth *oauth, const struct json *answer)
{
    g_autofree char *token = text_member(answer, "access_token");
    if (!token || !g_regex_match_simple("^[!-~]+\\z", token, G_REGEX_RAW, 0))
        return false;
    /* Some servers write the number as a string. */
    g_autofree char *lifetime = text_member(answer, "expires_in");
    int64_t seconds = lifetime ? g_ascii_strtoll(lifetime, NULL, 10) : 0;
    int64_t lifetime_ms = 1000 * (seconds > 0 ? MIN(seconds, MOST_LIFETIME_S) : USUAL_LIFETIME_S);
    g_free(oauth->token);
    oauth->token = g_steal_pointer(&token);
    /* The attempts that have waited for it use it, however slow the server was. */
    oauth->renew_ms =
        MAX(oauth->asked_ms + lifetime_ms - MIN(RENEW_EARLY_MS, lifetime_ms / 2), clock_ms() + 500);
    return true;
}

enum oauth_result oauth_take_answer(struct oauth *oauth, CURL *easy, struct verdict *verdict)
{
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    bool refused = status == STATUS_BAD_REQUEST || status == STATUS_UNAUTHORIZED;
    bool ask_again = refused && !oauth->account && !oauth->tried_other_place;
    oauth->tried_other_place = ask_again;
    oauth->secret_in_form ^= refused;
    if (ask_again)
        return OAUTH_ASK_AGAIN;

    struct slice text = {oauth->answer->str, oauth->answer->len};
    g_autofree struct json *answer = json_parse(text, &verdict->why);
    if (status / 100 == 2) {
        if (keep_token(oauth, answer))
            return OAUTH_LOGGED_IN;
        error_set(&verdict->why, ERROR_TRANSIENT, "its server's answer holds no access_token");
        return OAUTH_FAILED;
    }
    g_autofree char *code = text_member(answer, "error");
    bool has_code = code && g_regex_match_simple("^[a-z_]{1,40}\\z", code, G_REGEX_RAW, 0);
    error_set(&verdict->why, ERROR_TRANSIENT, "its server answered HTTP %ld%s%s", status,
              has_code ? ", " : "", has_code ? code : "");
    if (refused)
        error_hint(&verdict->why, "check the handler's oauth_ options");
    verdict_keep_reply(verdict, text);
    return OAUTH_FAILED;
}
