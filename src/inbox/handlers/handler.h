/* What a remote kind of handler does: it sets up one libcurl transfer for an event and judges how
 * that went. The sender drives many transfers at once, outside any transaction. Any thread may
 * make these calls, and none of them blocks.
 *
 * SQL handlers are not behind this interface: workers run them in batches (inbox/process/batch.h).
 */
#pragma once

#include "config/config.h"
#include "inbox/handlers/message/fields.h"

#include <curl/curl.h>

/* An inbox row. Each slice is valid UTF-8 and NUL-terminated; what the row lacks is NULL. */
struct inbox_event {
    struct slice token;         /* a UUID, the same on every attempt; never NULL */
    struct slice id;            /* as the producer gave it */
    struct slice type, payload; /* never NULL */
    struct slice source, topic, key;
    struct slice headers; /* a JSON object of strings and nulls */
    int64_t received_us;  /* since 1970 */
    int64_t attempt;      /* 1 for the first */
};

/* What a template sees of the event. */
struct fields fields_of_event(const struct inbox_event *event);

enum outcome {
    OUTCOME_DONE,
    OUTCOME_RETRY,
    OUTCOME_DEAD,
};

/* What an attempt showed of the receiver. The last two always come with OUTCOME_RETRY. */
enum receiver_state {
    RECEIVER_ANSWERED, /* whatever went wrong may have been about this event alone */
    RECEIVER_BUSY,     /* it answered 429 or 503 with a Retry-After */
    RECEIVER_DOWN,     /* no connection, login or answer, or a gateway's 502, 503 or 504 */
};

struct verdict {
    enum outcome outcome;
    enum receiver_state receiver;
    int64_t retry_after_ms; /* the least wait that the receiver asked for, or 0 */
    struct error why;       /* unless done. It is logged and kept, so no payload and no secret */
    char reply[256]; /* the start of a refusal, as UTF-8. It may quote the event: never log it */
};

/* Keeps the start of `reply`, which may be any bytes, in the verdict. */
void verdict_keep_reply(struct verdict *verdict, struct slice reply);

/* One use of a libcurl handle. */
struct transfer {
    CURL *easy;
    bool connected; /* the server has taken the connection, TLS and, for smtp, the login */
    CURLcode result;
    char reason[CURL_ERROR_SIZE];
};

/* Which options show() treats as secrets, because they came from a file or a variable. */
struct hidden {
    bool url, headers;
};

struct handler_kind {
    /* The default of the option `concurrency`. */
    int concurrency;
    /* Whether libcurl blocks in these transfers, so that each needs a thread of its own. */
    bool blocks;
    /* The URL schemes that it takes, and whether the first may turn to TLS. */
    const char *plain_scheme, *secure_scheme;
    bool has_starttls;
    /* Makes the handler's state, which never changes. Relative paths start at `folder`. No network.
     * Fails with ERROR_CONFIG. */
    void *(*open)(const struct handler_config *config, const char *folder, struct error *err);
    void (*close)(void *state);
    /* Sets the kind's own options for a connection. May be NULL. */
    void (*set_up)(const void *state, CURL *easy);
    /* Puts the event's message into the transfer, which endpoint_set_up() has prepared, and returns
     * what that needs kept alive. Fails with ERROR_BAD_EVENT. */
    void *(*prepare)(const void *state, struct fields *event, const struct transfer *transfer,
                     struct error *err);
    /* Of a kind that blocks: whether the rest of the transfer can no longer change the verdict, and
     * whether it failed at its first command, as on a connection that the server has given up. */
    bool (*is_decided)(const void *call);
    bool (*failed_at_once)(const void *call);
    /* `verdict` comes as done for CURLE_OK, else as a retry with libcurl's explanation. */
    void (*judge)(void *call, const struct transfer *transfer, struct verdict *verdict);
    /* Frees what prepare() returned, judged or not, once the handle is reset or gone. */
    void (*release)(void *call);
    /* Appends the event's message for a person to read. Fails with ERROR_BAD_EVENT. */
    bool (*show)(const void *state, struct fields *event, struct hidden hidden, GString *out,
                 struct error *err);
};

extern const struct handler_kind http_handler, smtp_handler;

/* NULL for a handler that has no receiver to call. */
const struct handler_kind *handler_kind_of(const struct handler_config *handler);
