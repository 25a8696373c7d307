/* [handler NAME] */
#pragma once

#include "config/option.h"

enum handler_choice {
    HANDLER_SQL,
    HANDLER_HTTP,
    HANDLER_SMTP,
    HANDLER_WORKER,
};

struct handler_config {
    char *name;
    char **types;
    enum handler_choice kind;
    bool fan_out;
    enum {
        ORDER_KEY,
        ORDER_NONE
    } order;
    /* 0 where [inbox] decides; see handler_retries(). */
    int64_t max_attempts, retry_delay_ms, retry_max_delay_ms;
    char *rate_limit; /* see handler_rate() */
    int64_t retry_after_limit_ms;
    int64_t timeout_ms;
    int64_t concurrency; /* 0 leaves it to the kind */
    char *function;
    char *url, *username, *password, *ca;
    char *content_type, *body;
    char *secret, *headers;
    char **dead_on;
    char *oauth_url, *oauth_client_id, *oauth_client_secret, *oauth_scope, *oauth_audience;
    char *oauth_service_account;
    char *from, *to, *cc, *bcc, *reply_to, *subject, *html;
    char **attachments;
    enum {
        STARTTLS_AUTO,
        STARTTLS_REQUIRED,
        STARTTLS_OFF
    } starttls;
};

/* What a kind of handler is, and which options it has. */
struct handler_traits {
    const char *name;
    bool calls_function; /* the processor runs it in batches, inside a transaction */
    bool is_remote;      /* it sends a message, which no rollback takes back */
    bool is_claimed;     /* the application takes its events with walpost.claim() */
    const char *const *takes, *const *needs;
};

const struct handler_traits *handler_traits(const struct handler_config *handler);

struct retries {
    int64_t max_attempts, delay_ms, max_delay_ms;
};

/* The handler's own options, and those of [inbox] for the rest. */
struct retries handler_retries(const struct config *config, const struct handler_config *handler);

/* At most `count` attempts start in each period. */
struct rate {
    int64_t count; /* 0 where there is no limit */
    int64_t period_ms;
};

struct rate handler_rate(const struct handler_config *handler);

/* The handler of that name. Fails with ERROR_CONFIG, and suggests a name. */
const struct handler_config *handler_named(const struct config *config, const char *name,
                                           struct error *err);

/* Fails with ERROR_CONFIG where earlier handlers take every event that this one could get. */
MUST_CHECK bool handler_check_reachable(const struct config *config,
                                        const struct handler_config *handler, struct error *err);

extern const struct section handler_section;
