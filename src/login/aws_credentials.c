#include "login/aws_credentials.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "login/aws_profile.h"
#include "login/command.h"
#include "login/http.h"

enum {
    RENEW_EARLY_S = 20 * 60
};

/* They come from the process's environment, so all its pipelines share them. */
static struct {
    GMutex lock;
    struct aws_credentials *credentials;
    int64_t renew_s;
} temporary;

void aws_credentials_free(struct aws_credentials *credentials)
{
    g_free(credentials->key_id);
    g_free(credentials->secret);
    g_free(credentials->session_token);
    g_free(credentials);
}

static struct aws_credentials *credentials_new(const char *key_id, const char *secret,
                                               const char *session_token, int64_t expires_s,
                                               struct error *err)
{
    if (!key_id || !secret) {
        error_set(err, ERROR_TRANSIENT, "an access key's id or its secret is missing");
        return NULL;
    }
    struct aws_credentials *credentials = g_new(struct aws_credentials, 1);
    *credentials = (struct aws_credentials){g_strdup(key_id), g_strdup(secret),
                                            g_strdup(session_token), expires_s};
    return credentials;
}

/* A field of an answer in JSON, or in the XML of STS. */
static char *field_of(const char *answer, const char *name)
{
    struct slice object;
    struct error not_json;
    if (json_read(slice_of(answer), &object, &not_json)) {
        struct slice value = json_get(object, name);
        GString *text = g_string_new(NULL);
        if (json_type_of(value) == JSON_STRING)
            json_append_unquoted(text, value);
        return g_string_free(text, text->len == 0);
    }
    g_autofree char *tag = g_strconcat("<", name, ">", NULL);
    const char *start = strstr(answer, tag);
    return start ? g_strstrip(g_strndup(start + strlen(tag), strcspn(start + strlen(tag), "<")))
                 : NULL;
}

static struct aws_credentials *read_answer(const char *answer, const char *token_name,
                                           struct error *err)
{
    g_autofree char *key_id = field_of(answer, "AccessKeyId");
    g_autofree char *secret = field_of(answer, "SecretAccessKey");
    g_autofree char *token = field_of(answer, token_name);
    g_autofree char *expiration = field_of(answer, "Expiration");
    g_autoptr(GDateTime) end = expiration ? g_date_time_new_from_iso8601(expiration, NULL) : NULL;
    return credentials_new(key_id, secret, token, end ? g_date_time_to_unix(end) : 0, err);
}

static struct aws_credentials *ask(CURL *easy, const char *url, const char *token_name,
                                   struct error *err)
{
    g_autoptr(GString) answer = g_string_new(NULL);
    long status = 0;
    curl_easy_setopt(easy, CURLOPT_URL, url);
    http_collect(easy, answer);
    if (!http_perform(easy, &status, err))
        return NULL;
    if (status / 100 == 2)
        return read_answer(answer->str, token_name, err);
    g_autofree char *code = field_of(answer->str, "Code");
    bool has_code = code && g_regex_match_simple("^\\w{1,60}\\z", code, G_REGEX_RAW, 0);
    error_set(err, ERROR_TRANSIENT, "the server answered HTTP %ld%s%s", status,
              has_code ? ", " : "", has_code ? code : "");
    return NULL;
}

static char *read_token_file(const char *path, struct error *err)
{
    char *token = text_read_file(path, err);
    return token ? g_strstrip(token) : NULL;
}

static struct aws_credentials *from_web_identity(const char *token_file, const char *role,
                                                 const char *region, const atomic_bool *cancel,
                                                 struct error *err)
{
    g_autofree char *token = read_token_file(token_file, err);
    if (!token)
        return NULL;
    const char *session = aws_variable("AWS_ROLE_SESSION_NAME");
    g_autoptr(GString) form = g_string_new("Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
    http_add_field(form, "RoleArn", role);
    http_add_field(form, "RoleSessionName", session ? session : "walpost");
    http_add_field(form, "WebIdentityToken", token);
    g_autofree char *regional = g_strdup_printf("https://sts.%s.amazonaws.com%s/", region,
                                                g_str_has_prefix(region, "cn-") ? ".cn" : "");
    const char *url = aws_variable("AWS_ENDPOINT_URL_STS");
    if (!url)
        url = aws_variable("AWS_ENDPOINT_URL");
    g_autoptr(CURL) easy = http_new(cancel);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, form->str);
    return ask(easy, url ? url : regional, "SessionToken", err);
}

/* As in AWS's SDKs, the container's token goes in the clear only to loopback or to the link-local
 * addresses of ECS and EKS. */
static bool is_container_url(const char *url)
{
    return g_regex_match_simple("^(https://|http://(localhost|127(\\.\\d+){3}|\\[::1\\]|"
                                "169\\.254\\.170\\.(2|23)|\\[fd00:ec2::23\\])(:\\d+)?(/|\\z))",
                                url, 0, 0);
}

static struct aws_credentials *from_container(const char *url, const atomic_bool *cancel,
                                              struct error *err)
{
    if (!is_container_url(url)) {
        error_set(err, ERROR_TRANSIENT, "its address is neither https:// nor a local one");
        return NULL;
    }
    const char *file = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    g_autofree char *token = file ? read_token_file(file, err)
                                  : g_strdup(aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    if (file && !token)
        return NULL;
    g_autofree char *header = g_strconcat("Authorization: ", token, NULL);
    struct curl_slist headers = {g_strdelimit(header, "\r\n", ' ')};
    g_autoptr(CURL) easy = http_new(cancel);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, &headers);
    return ask(easy, url, "Token", err);
}

static struct aws_credentials *from_profile(GHashTable *profile, const char *region,
                                            const atomic_bool *cancel, struct error *err)
{
    const char *token_file = g_hash_table_lookup(profile, "web_identity_token_file");
    const char *role = g_hash_table_lookup(profile, "role_arn");
    const char *command = g_hash_table_lookup(profile, "credential_process");
    const char *key_id = g_hash_table_lookup(profile, "aws_access_key_id");
    if (token_file)
        return from_web_identity(token_file, role, region, cancel, err);
    if (role || (!key_id && !command)) {
        error_set(err, ERROR_TRANSIENT,
                  "it has no key, or it assumes a role or uses single sign-on");
        error_hint(err, "use a profile with `credential_process = aws configure export-credentials "
                        "--profile NAME`");
        return NULL;
    }
    if (key_id)
        return credentials_new(key_id, g_hash_table_lookup(profile, "aws_secret_access_key"),
                               g_hash_table_lookup(profile, "aws_session_token"), 0, err);
    g_autofree char *answer = command_output(command, cancel, err);
    return answer ? read_answer(answer, "SessionToken", err) : NULL;
}

static bool names_a_login(GHashTable *profile)
{
    const char *keys[] = {"aws_access_key_id", "credential_process", "role_arn", "sso_session",
                          "sso_start_url"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (g_hash_table_contains(profile, keys[i]))
            return true;
    }
    return false;
}

/* The first source that is set up decides, so that a failure never turns into another identity. */
static struct aws_credentials *find(const char *region, const atomic_bool *cancel,
                                    const char **source, struct error *err)
{
    *source = "the environment";
    if (aws_variable("AWS_ACCESS_KEY_ID"))
        return credentials_new(aws_variable("AWS_ACCESS_KEY_ID"),
                               aws_variable("AWS_SECRET_ACCESS_KEY"),
                               aws_variable("AWS_SESSION_TOKEN"), 0, err);
    *source = "the web identity";
    if (aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return from_web_identity(aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
                                 aws_variable("AWS_ROLE_ARN"), region, cancel, err);
    *source = "the shared files' profile";
    g_autoptr(GHashTable) profile = aws_profile_read();
    if (names_a_login(profile) || (aws_variable("AWS_PROFILE") && g_hash_table_size(profile) == 0))
        return from_profile(profile, region, cancel, err);
    *source = "the container's endpoint";
    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    g_autofree char *url = path ? g_strconcat("http://169.254.170.2", path, NULL)
                                : g_strdup(aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    if (url)
        return from_container(url, cancel, err);
    *source = "any source";
    error_set(err, ERROR_TRANSIENT, "none is set up");
    error_hint(err,
               "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the process a profile, "
               "a web identity or a container role");
    return NULL;
}

static struct aws_credentials *copy(const struct aws_credentials *from, struct error *err)
{
    return credentials_new(from->key_id, from->secret, from->session_token, from->expires_s, err);
}

/* The kept ones, if they are not due for renewal, or with `until_expiry` while they work. */
static struct aws_credentials *get_kept(int64_t now_s, bool until_expiry)
{
    struct error unused;
    g_mutex_lock(&temporary.lock);
    struct aws_credentials *kept = temporary.credentials;
    kept = kept && now_s < (until_expiry ? kept->expires_s : temporary.renew_s)
               ? copy(kept, &unused)
               : NULL;
    g_mutex_unlock(&temporary.lock);
    return kept;
}

struct aws_credentials *aws_credentials_get(const char *region, const atomic_bool *cancel,
                                            struct error *err)
{
    int64_t now_s = g_get_real_time() / G_USEC_PER_SEC;
    struct aws_credentials *credentials = get_kept(now_s, false);
    if (credentials)
        return credentials;
    const char *source = NULL;
    credentials = find(region, cancel, &source, err);
    if (!credentials) {
        err->kind = ERROR_TRANSIENT;
        error_prefix(err, "could not get AWS credentials from %s", source);
        credentials = get_kept(now_s, true);
        if (credentials)
            log_failure(LOG_WARNING, err);
    } else if (credentials->expires_s) {
        g_mutex_lock(&temporary.lock);
        g_clear_pointer(&temporary.credentials, aws_credentials_free);
        temporary.credentials = copy(credentials, err);
        temporary.renew_s =
            credentials->expires_s - MIN(RENEW_EARLY_S, (credentials->expires_s - now_s) / 2);
        g_mutex_unlock(&temporary.lock);
    }
    return credentials;
}
