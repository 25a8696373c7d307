#include "login/kafka.h"

#include "login/aws_credentials.h"
#include "login/aws_profile.h"
#include "login/command.h"
#include "login/oauth.h"

enum {
    UNKNOWN_LIFETIME_MS = 10 * 60 * 1000,
    LEAST_RENEWAL_MS = 500,
};

static char *from_aws(const struct kafka_login *login, const atomic_bool *cancel, int64_t now_ms,
                      int64_t *expires_ms, struct error *err)
{
    g_autofree char *region =
        aws_region(login->aws_region, login->servers, "kafka.aws_region", err);
    GUARD(aws_credentials_free)
    struct aws_credentials *credentials = region ? aws_credentials_get(region, cancel, err) : NULL;
    if (!credentials)
        return NULL;
    *expires_ms = now_ms + AWS_TOKEN_LIFETIME_S * 1000LL;
    if (credentials->expires_s)
        *expires_ms = MIN(*expires_ms, credentials->expires_s * 1000);
    return aws_msk_token(credentials, region, now_ms / 1000);
}

static enum oauth_result ask_issuer(const struct kafka_login *login, struct oauth *oauth,
                                    const atomic_bool *cancel, struct error *err)
{
    g_autoptr(CURL) easy = http_new(cancel);
    if (login->ca_location && strcmp(login->ca_location, "probe") != 0) {
        bool is_folder = g_file_test(login->ca_location, G_FILE_TEST_IS_DIR);
        curl_easy_setopt(easy, CURLOPT_CAINFO, is_folder ? NULL : login->ca_location);
        curl_easy_setopt(easy, CURLOPT_CAPATH, is_folder ? login->ca_location : NULL);
    }
    struct curl_blob pem = {(char *)login->ca_pem, slice_of(login->ca_pem).size, CURL_BLOB_COPY};
    if (login->ca_pem)
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &pem);
    oauth_prepare(oauth, easy);
    if (!http_perform(easy, &(long){0}, err))
        return OAUTH_FAILED;
    return oauth_take_answer(oauth, easy, &(struct slice){0}, err);
}

static char *from_issuer(const struct kafka_login *login, const atomic_bool *cancel, int64_t now_ms,
                         int64_t *expires_ms, struct error *err)
{
    struct oauth_grant grant = {login->url, login->client_id, login->client_secret, login->scope};
    GUARD(oauth_free) struct oauth *oauth = oauth_new(&grant);
    enum oauth_result result = OAUTH_ASK_AGAIN;
    while (result == OAUTH_ASK_AGAIN)
        result = ask_issuer(login, oauth, cancel, err);
    if (result == OAUTH_FAILED) {
        error_prefix(err, "sasl.oauthbearer.token.endpoint.url");
        return NULL;
    }
    *expires_ms = now_ms + oauth_lifetime_ms(oauth);
    return g_strdup(oauth_token(oauth));
}

bool login_kafka_token(const struct kafka_login *login, const atomic_bool *cancel,
                       struct kafka_token *token, struct error *err)
{
    int64_t now_ms = g_get_real_time() / 1000;
    int64_t expires_ms = now_ms + UNKNOWN_LIFETIME_MS;
    g_autofree char *value = NULL;
    if (login->uses_aws)
        value = from_aws(login, cancel, now_ms, &expires_ms, err);
    else if (login->url)
        value = from_issuer(login, cancel, now_ms, &expires_ms, err);
    else if (login->token)
        value = g_strstrip(g_strdup(login->token));
    else if (!(value = command_output(login->token_command, cancel, err)))
        error_prefix(err, "kafka.token_command failed");
    if (!value)
        return false;
    if (!g_regex_match_simple("^[!-~]+\\z", value, G_REGEX_RAW, 0))
        return FAIL(err, ERROR_TRANSIENT,
                    "the token holds a blank, or a character that is not ASCII");
    /* A JWT's own expiry is what the broker goes by. */
    int64_t own_expiry_s = jwt_expiry_s(value);
    if (own_expiry_s > 0)
        expires_ms = own_expiry_s * 1000;
    if (expires_ms <= now_ms)
        return FAIL(err, ERROR_TRANSIENT, "the token has expired");
    *token =
        (struct kafka_token){g_steal_pointer(&value),
                             now_ms + MAX((expires_ms - now_ms) / 2, LEAST_RENEWAL_MS), expires_ms};
    return true;
}
