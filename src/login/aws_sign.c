#include "login/aws_sign.h"

#include "base/text.h"
#include "login/http.h"
#include "login/jwt.h"

enum {
    SHA256_BYTES = 32
};

struct request {
    const char *host, *service, *region;
    const char *action;
    const char *user; /* may be NULL */
};

/* The key is derived from the secret by one HMAC for each part of the scope. */
static char *sign(const char *secret, const char *scope, const char *text)
{
    g_autoptr(GString) key = g_string_append(g_string_new("AWS4"), secret);
    g_auto(GStrv) parts = g_strsplit(scope, "/", -1);
    for (char **part = parts; *part; part++) {
        GHmac *hmac = g_hmac_new(G_CHECKSUM_SHA256, (guchar *)key->str, key->len);
        g_hmac_update(hmac, (guchar *)*part, -1);
        g_string_set_size(key, SHA256_BYTES);
        g_hmac_get_digest(hmac, (guint8 *)key->str, &(gsize){SHA256_BYTES});
        g_hmac_unref(hmac);
    }
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, (guchar *)key->str, key->len, text, -1);
}

/* The query's fields, in the order in which AWS's own signers write them or in the sorted one that
 * is signed. */
static GString *write_query(const struct request *request, const char *credential, const char *time,
                            const char *session_token, bool sorted)
{
    GString *query = g_string_new(NULL);
    http_add_field(query, "Action", request->action);
    http_add_field(query, "DBUser", request->user);
    http_add_field(query, "X-Amz-Algorithm", "AWS4-HMAC-SHA256");
    http_add_field(query, "X-Amz-Credential", credential);
    http_add_field(query, "X-Amz-Date", time);
    http_add_field(query, "X-Amz-Expires", number_text(AWS_TOKEN_LIFETIME_S).text);
    http_add_field(query, "X-Amz-Security-Token", sorted ? session_token : NULL);
    http_add_field(query, "X-Amz-SignedHeaders", "host");
    http_add_field(query, "X-Amz-Security-Token", sorted ? NULL : session_token);
    return query;
}

static GString *presign(const struct aws_credentials *credentials, const struct request *request,
                        int64_t now_s)
{
    g_autoptr(GDateTime) now = g_date_time_new_from_unix_utc(now_s);
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
    g_autofree char *scope =
        g_strdup_printf("%.8s/%s/%s/aws4_request", time, request->region, request->service);
    g_autofree char *credential = g_strconcat(credentials->key_id, "/", scope, NULL);
    g_autoptr(GString) sorted =
        write_query(request, credential, time, credentials->session_token, true);
    g_autofree char *host = g_ascii_strdown(request->host, -1);
    g_autofree char *no_body = g_compute_checksum_for_string(G_CHECKSUM_SHA256, "", 0);
    g_autofree char *canonical =
        g_strdup_printf("GET\n/\n%s\nhost:%s\n\nhost\n%s", sorted->str, host, no_body);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, canonical, -1);
    g_autofree char *text = g_strjoin("\n", "AWS4-HMAC-SHA256", time, scope, digest, NULL);
    g_autofree char *signature = sign(credentials->secret, scope, text);

    GString *url = write_query(request, credential, time, credentials->session_token, false);
    http_add_field(url, "X-Amz-Signature", signature);
    return g_string_prepend(g_string_prepend(url, "/?"), request->host);
}

char *aws_msk_token(const struct aws_credentials *credentials, const char *region, int64_t now_s)
{
    g_autofree char *host = g_strdup_printf("kafka.%s.amazonaws.com", region);
    struct request request = {host, "kafka-cluster", region, "kafka-cluster:Connect"};
    g_autoptr(GString) url = g_string_prepend(presign(credentials, &request, now_s), "https://");
    http_add_field(url, "User-Agent", "walpost/" WALPOST_VERSION);
    GString *token = g_string_new(NULL);
    jwt_append_base64url(token, url->str, url->len);
    return g_string_free(token, FALSE);
}

char *aws_rds_token(const struct aws_credentials *credentials, const char *region, const char *host,
                    const char *port, const char *user, int64_t now_s)
{
    g_autofree char *address = g_strconcat(host, ":", port, NULL);
    struct request request = {address, "rds-db", region, "connect", user};
    return g_string_free(presign(credentials, &request, now_s), FALSE);
}
