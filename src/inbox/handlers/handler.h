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

enum outcome {
    OUTCOME_DONE,
    OUTCOME_RETRY,
    OUTCOME_DEAD,
};

/* What an attempt showed of the receiver. The last two always come with OUTCOME_RETRY. */
enum receiver_state {
    RECEIVER_ANSWERED, /* whatever went wrong may have been about this event alone */
    RECEIVER_BUSY,     /* it answered 429 or 503 with a Retry-After */
    RECEIVER_DOWN,     /* no connection or no login, so no other event would have got through */
};

struct verdict {
    enum outcome outcome;
    enum receiver_state receiver;
    int64_t retry_after_ms; /* the least wait that the receiver asked for, or 0 */
    struct error why;       /* unless done. It is logged and kept, so no payload and no secret */
    char reply[256]; /* the start of a refusal, as UTF-8. It may quote the event: never log it */
};

struct handler_kind {
    /* The default of the option `concurrency`. */
    int concurrency;
    /* Whether libcurl blocks in these transfers, so that each needs a thread of its own. */
    bool blocks;
    /* The URL schemes that it takes. */
    const char *plain_scheme, *secure_scheme;
    /* Makes the handler's state, which never changes. No network. Fails with ERROR_CONFIG. */
    void *(*open)(const struct handler_config *config, struct error *err);
    void (*close)(void *state);
    /* Puts the event's message into `easy`, which endpoint_connection() made, and returns what the
     * transfer needs kept alive. Fails with ERROR_BAD_EVENT. */
    void *(*prepare)(const void *state, struct fields *event, CURL *easy, struct error *err);
    /* Of a kind that blocks: whether the rest of the transfer can no longer change the verdict. */
    bool (*is_decided)(const void *call);
    /* `verdict` comes as done for CURLE_OK, else as a retry with libcurl's explanation. */
    void (*judge)(void *call, CURL *easy, CURLcode result, struct verdict *verdict);
    /* Frees what prepare() returned, judged or not, once `easy` is gone. */
    void (*release)(void *call);
};

extern const struct handler_kind http_handler, smtp_handler;

/* NULL for a handler that has no receiver to call. */
const struct handler_kind *handler_kind_of(const struct handler_config *handler);
