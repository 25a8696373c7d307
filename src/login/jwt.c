#include "login/jwt.h"

#include "base/json.h"

#include <openssl/err.h>
#include <openssl/pem.h>

enum {
    LIFETIME_S = 3600
};

static char *string_member(const struct json *object, const char *name)
{
    const struct json *member = json_member(object, name);
    return member && member->type == JSON_STRING ? json_dup_text(member) : NULL;
}

static EVP_PKEY *read_key(const char *pem)
{
    BIO *input = BIO_new_mem_buf(pem, -1);
    /* With no passphrase at all, libcrypto would ask for one on the terminal. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    BIO_free(input);
    ERR_clear_error();
    return key;
}

struct service_account *service_account_parse(const char *text, struct error *err)
{
    g_autofree struct json *file = json_parse(slice_of(text), err);
    g_autofree char *pem = string_member(file, "private_key");
    GUARD(service_account_free) struct service_account *account = g_new(struct service_account, 1);
    *account = (struct service_account){
        string_member(file, "client_email"), string_member(file, "private_key_id"),
        string_member(file, "token_uri"), pem ? read_key(pem) : NULL};
    if (!account->email || !pem) {
        error_set(err, ERROR_CONFIG, "it is not JSON with a client_email and a private_key");
        error_hint(err, "give the path of the account's key file as oauth_service_account_file");
        return NULL;
    }
    if (!account->key || EVP_PKEY_base_id(account->key) != EVP_PKEY_RSA) {
        error_set(err, ERROR_CONFIG, "its private_key is not an unencrypted RSA key in PEM");
        return NULL;
    }
    return g_steal_pointer(&account);
}

void service_account_free(struct service_account *account)
{
    g_free(account->email);
    g_free(account->key_id);
    g_free(account->token_url);
    EVP_PKEY_free(account->key);
    g_free(account);
}

void jwt_append_base64url(GString *out, const void *bytes, size_t size)
{
    g_autofree char *text = g_base64_encode(bytes, size);
    g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_');
    g_string_append_len(out, text, (gssize)strcspn(text, "="));
}

char *jwt_assertion(const struct service_account *account, const char *scope, const char *audience,
                    int64_t now_unix_s)
{
    g_autoptr(GString) header = g_string_new(NULL);
    json_open(header, NULL, '{');
    json_put_text(header, "alg", "RS256");
    json_put_text(header, "typ", "JWT");
    if (account->key_id)
        json_put_text(header, "kid", account->key_id);
    json_close(header, '}');

    g_autoptr(GString) claims = g_string_new(NULL);
    json_open(claims, NULL, '{');
    json_put_text(claims, "iss", account->email);
    json_put_text(claims, "scope", scope);
    json_put_text(claims, "aud", audience);
    json_put_number(claims, "iat", now_unix_s);
    json_put_number(claims, "exp", now_unix_s + LIFETIME_S);
    json_close(claims, '}');

    GString *jwt = g_string_new(NULL);
    jwt_append_base64url(jwt, header->str, header->len);
    jwt_append_base64url(g_string_append_c(jwt, '.'), claims->str, claims->len);
    size_t size = (size_t)EVP_PKEY_size(account->key);
    g_autofree unsigned char *signature = g_malloc(size);
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    bool is_signed =
        EVP_DigestSignInit(signer, NULL, EVP_sha256(), NULL, account->key) == 1 &&
        EVP_DigestSign(signer, signature, &size, (unsigned char *)jwt->str, jwt->len) == 1;
    EVP_MD_CTX_free(signer);
    if (is_signed)
        jwt_append_base64url(g_string_append_c(jwt, '.'), signature, size);
    return g_string_free(jwt, !is_signed);
}

int64_t jwt_expiry_s(const char *token)
{
    g_auto(GStrv) parts = g_strsplit(token, ".", 4);
    if (g_strv_length(parts) != 3 || !*parts[1])
        return 0;
    g_autofree char *claims =
        g_strconcat(g_strdelimit(g_strdelimit(parts[1], "-", '+'), "_", '/'), "==", NULL);
    gsize size = 0;
    g_base64_decode_inplace(claims, &size);
    struct slice object;
    struct error not_json;
    if (!json_read((struct slice){claims, size}, &object, &not_json))
        return 0;
    struct slice expiry = json_get(object, "exp");
    if (json_type_of(expiry) != JSON_NUMBER)
        return 0;
    /* The object's closing brace ends the number. */
    double seconds = g_ascii_strtod(expiry.data, NULL);
    return (int64_t)CLAMP(seconds, 1, 1e12);
}
