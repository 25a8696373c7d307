/* An OAuth 2 login: the request for a token, and the token until it runs out. It sets up and reads
 * transfers, and the caller runs them. One thread at a time. */
#pragma once

#include "login/http.h"
#include "login/jwt.h"
#include "replication/slice.h"

/* The client-credentials grant, or with an `account` the signed-JWT grant. */
struct oauth_grant {
    const char *url;
    const char *client_id, *client_secret;
    const char *scope, *audience; /* may be NULL */
    struct service_account *account;
};

struct oauth;

/* Takes the account over, and borrows the rest. */
struct oauth *oauth_new(const struct oauth_grant *grant);
void oauth_free(struct oauth *oauth);
GUARD_DEFINE(oauth, oauth_free)

const char *oauth_url(const struct oauth *oauth);
/* NULL where there is none, or it is about to run out. */
const char *oauth_token(const struct oauth *oauth);
/* The lifetime that the server gave the last token. */
int64_t oauth_lifetime_ms(const struct oauth *oauth);
/* Drops `token`, which the receiver has refused, unless a newer one has replaced it. */
void oauth_forget(struct oauth *oauth, const char *token);

/* Makes a new handle, which has its trust and time limit, a request for a token. */
void oauth_prepare(struct oauth *oauth, CURL *easy);

enum oauth_result {
    OAUTH_LOGGED_IN,
    OAUTH_ASK_AGAIN, /* the server may want the client's secret in another place */
    OAUTH_FAILED,
};

/* Reads the answer to a transfer that ended with CURLE_OK. A failure is an ERROR_TRANSIENT. Where
 * the server refused, `refusal` is set to its answer until the next request. Never log that. */
enum oauth_result oauth_take_answer(struct oauth *oauth, CURL *easy, struct slice *refusal,
                                    struct error *err);
