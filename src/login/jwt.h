/* A service account's key, in the JSON that Google gives out, and the signed assertion with which
 * it asks for a token (RFC 7523). No I/O and no clock. */
#pragma once

#include "base/error.h"
#include "base/guard.h"

#include <openssl/evp.h>

struct service_account {
    char *email;
    char *key_id, *token_url; /* NULL where the file has none */
    EVP_PKEY *key;
};

/* Fails with ERROR_CONFIG, and quotes nothing from the text. */
struct service_account *service_account_parse(const char *text, struct error *err);
void service_account_free(struct service_account *account);
GUARD_DEFINE(service_account, service_account_free)

/* A new JWT, signed with RS256, that is good for an hour. NULL where libcrypto will not sign. */
char *jwt_assertion(const struct service_account *account, const char *scope, const char *audience,
                    int64_t now_unix_s);

/* The `exp` of a token that is a JWT, in seconds since 1970, or else 0. It checks no signature. */
int64_t jwt_expiry_s(const char *token);

void jwt_append_base64url(GString *out, const void *bytes, size_t size);
