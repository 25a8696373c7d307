/* An http handler's OAuth 2 login: the request for a token, and the token until it runs out. It
 * sets up and judges transfers, and the caller runs them. One thread at a time. */
#pragma once

#include "inbox/handlers/handler.h"

struct oauth;

bool oauth_is_configured(const struct handler_config *handler);
/* Borrows the handler. No network. Fails with ERROR_CONFIG. */
struct oauth *oauth_new(const struct handler_config *handler, struct error *err);
void oauth_free(struct oauth *oauth);

const char *oauth_url(const struct oauth *oauth);
/* NULL where there is none, or it is about to run out. */
const char *oauth_token(const struct oauth *oauth);
/* Drops `token`, which the receiver has refused, unless a newer one has replaced it. */
void oauth_forget(struct oauth *oauth, const char *token);

/* Makes the transfer, which has the handler's trust and time limit, a request for a token. */
void oauth_prepare(struct oauth *oauth, CURL *easy);

enum oauth_result {
    OAUTH_LOGGED_IN,
    OAUTH_ASK_AGAIN, /* the server may want the client's secret in another place */
    OAUTH_FAILED,
};

/* Reads the answer to a transfer that ended with CURLE_OK. A failure fills in the verdict's `why`
 * and `reply`. */
enum oauth_result oauth_take_answer(struct oauth *oauth, CURL *easy, struct verdict *verdict);
