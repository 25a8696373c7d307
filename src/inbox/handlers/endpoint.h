/* An http or smtp handler that is ready to send: its checked options, its templates, and the
 * address, login and certificate checks of its server. When a file of the handler changes, a new
 * endpoint replaces the old one, which the attempts under way keep alive. */
#pragma once

#include "inbox/handlers/handler.h"
#include "login/oauth.h"

/* Any thread may read it, but only one may use `oauth`. */
struct endpoint {
    const struct handler_config *handler;
    const struct handler_kind *kind;
    void *state;           /* the kind's */
    struct oauth *oauth;   /* NULL without such a login */
    struct config *reread; /* owns `handler`, where that is not the original's */
};

/* Borrows both. No network. Fails with ERROR_CONFIG. */
struct endpoint *endpoint_open(const struct config *config, const struct handler_config *handler,
                               struct error *err);
/* The same from the handler's files as they are now. */
struct endpoint *endpoint_reopen(const struct config *config, const char *name, struct error *err);
struct endpoint *endpoint_ref(struct endpoint *endpoint);
void endpoint_unref(struct endpoint *endpoint);
GUARD_DEFINE(endpoint, endpoint_unref)

/* Gives the transfer's handle, which is new or reset, the options for the handler's server. The
 * transfer must stay where it is while the handle runs. */
void endpoint_set_up(const struct endpoint *endpoint, struct transfer *transfer);
/* Turns a transfer's failure into an ERROR_TRANSIENT, with a hint where one is known. */
void endpoint_explain(const struct endpoint *endpoint, const struct transfer *transfer,
                      struct error *err);
/* Judges a finished request for an OAuth token. */
enum oauth_result endpoint_take_token(const struct endpoint *endpoint,
                                      const struct transfer *transfer, struct verdict *verdict);

/* Checks an http or smtp handler without sending an event: its options and templates
 * (ERROR_CONFIG), then that its server takes a connection and TLS, and that an SMTP or OAuth login
 * works. */
MUST_CHECK bool endpoint_try(const struct config *config, const struct handler_config *handler,
                             struct error *err);
