#include "login/oauth.h"

#include "base/clock.h"
#include "base/json.h"

enum {
    USUAL_LIFETIME_S = 3600, /* where the server names none */
    MOST_LIFETIME_S = 24 * 3600,
    RENEW_EARLY_MS = 60000,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
};

struct oauth {
    struct oauth_grant grant;
    /* RFC 6749 has every server take the secret by Basic authentication, but some take it only in
     * the form. So both are tried, and the one that works is kept. */
    bool secret_in_form, tried_other_place;
    GString *answer;
    int64_t asked_ms;
    char *token;
    int64_t lifetime_ms, renew_ms;
};

struct oauth *oauth_new(const struct oauth_grant *grant)
{
    struct oauth *oauth = g_new(struct oauth, 1);
    *oauth = (struct oauth){*grant, .answer = g_string_new(NULL)};
    return oauth;
}

void oauth_free(struct oauth *oauth)
{
    g_clear_pointer(&oauth->grant.account, service_account_free);
    g_string_free(oauth->answer, TRUE);
    g_free(oauth->token);
    g_free(oauth);
}

const char *oauth_url(const struct oauth *oauth)
{
    return oauth->grant.url;
}

const char *oauth_token(const struct oauth *oauth)
{
    return clock_ms() < oauth->renew_ms ? oauth->token : NULL;
}

int64_t oauth_lifetime_ms(const struct oauth *oauth)
{
    return oauth->lifetime_ms;
}

void oauth_forget(struct oauth *oauth, const char *token)
{
    if (g_strcmp0(oauth->token, token) == 0)
        oauth->renew_ms = 0;
}

static void add_client_credentials(const struct oauth *oauth, GString *form, CURL *easy)
{
    const struct oauth_grant *grant = &oauth->grant;
    http_add_field(form, "grant_type", "client_credentials");
    http_add_field(form, "scope", grant->scope);
    http_add_field(form, "audience", grant->audience);
    if (oauth->secret_in_form) {
        http_add_field(form, "client_id", grant->client_id);
        http_add_field(form, "client_secret", grant->client_secret);
        return;
    }
    g_autofree char *id = g_uri_escape_string(grant->client_id, NULL, FALSE);
    g_autofree char *secret = g_uri_escape_string(grant->client_secret, NULL, FALSE);
    curl_easy_setopt(easy, CURLOPT_USERNAME, id);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, secret);
}

void oauth_prepare(struct oauth *oauth, CURL *easy)
{
    const struct oauth_grant *grant = &oauth->grant;
    g_autoptr(GString) form = g_string_new(NULL);
    if (oauth->grant.account) {
        g_autofree char *assertion =
            jwt_assertion(oauth->grant.account, grant->scope,
                          grant->audience ? grant->audience : oauth->grant.url,
                          g_get_real_time() / G_USEC_PER_SEC);
        http_add_field(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        http_add_field(form, "assertion", assertion);
    } else {
        add_client_credentials(oauth, form, easy);
    }
    oauth->asked_ms = clock_ms();
    curl_easy_setopt(easy, CURLOPT_URL, oauth->grant.url);
    curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, form->str);
    http_collect(easy, g_string_truncate(oauth->answer, 0));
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
    oauth->lifetime_ms = lifetime_ms;
    g_free(oauth->token);
    oauth->token = g_steal_pointer(&token);
    /* The attempts that have waited for it use it, however slow the server was. */
    oauth->renew_ms =
        MAX(oauth->asked_ms + lifetime_ms - MIN(RENEW_EARLY_MS, lifetime_ms / 2), clock_ms() + 500);
    return true;
}

enum oauth_result oauth_take_answer(struct oauth *oauth, CURL *easy, struct slice *refusal,
                                    struct error *err)
{
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    bool refused = status == STATUS_BAD_REQUEST || status == STATUS_UNAUTHORIZED;
    bool ask_again = refused && !oauth->grant.account && !oauth->tried_other_place;
    oauth->tried_other_place = ask_again;
    oauth->secret_in_form ^= refused;
    if (ask_again)
        return OAUTH_ASK_AGAIN;

    struct slice text = {oauth->answer->str, oauth->answer->len};
    g_autofree struct json *answer = json_parse(text, err);
    if (status / 100 == 2) {
        if (keep_token(oauth, answer))
            return OAUTH_LOGGED_IN;
        error_set(err, ERROR_TRANSIENT, "its server's answer holds no access_token");
        return OAUTH_FAILED;
    }
    g_autofree char *code = text_member(answer, "error");
    bool has_code = code && g_regex_match_simple("^[a-z_]{1,40}\\z", code, G_REGEX_RAW, 0);
    error_set(err, ERROR_TRANSIENT, "its server answered HTTP %ld%s%s", status,
              has_code ? ", " : "", has_code ? code : "");
    if (refused)
        error_hint(err, "check the client's id and secret or key, and the scope");
    *refusal = text;
    return OAUTH_FAILED;
}
