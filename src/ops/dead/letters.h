/* The dead letters of both sides: the relay's parked events, the inbox's dead events, and records
 * that the inbox could not store. */
#pragma once

#include "inbox/store/inbox.h"
#include "ops/filter.h"
#include "outbox/names.h"
#include "outbox/outboxes.h"

/* Covers the sides that the configuration has. */
struct letters {
    const struct config *config;
    struct db *db;
    struct names *relay; /* NULL for a side that it lacks */
    struct inbox *inbox;
    struct outboxes *outboxes; /* NULL also where the outbox is gone */
    char *condition;           /* from letters_choose() */
};

/* `timeout_ms` is the limit of each statement; 0 is none. */
struct letters *letters_open(const struct config *config, int64_t timeout_ms, struct error *err);
void letters_close(struct letters *letters);
GUARD_DEFINE(letters, letters_close)

struct letters_choice {
    /* NULL-terminated, or NULL for all. An inbox event answers to its token and to its producer's
     * id, and a parked one also to "number-N". */
    char *const *ids;
    const char *tables; /* as in outbox.table, or NULL */
    const struct event_filter *filter;
    bool to_change; /* an id must then not stand for events of several tables */
};

/* Says which letters the calls below are about. Fails with an ERROR_FAILED that names the first id
 * that is none of them. */
MUST_CHECK bool letters_choose(struct letters *letters, const struct letters_choice *choice,
                               struct error *err);

/* Calls `each` with a JSON object for every letter, oldest first: side, id, topic, type, attempts,
 * dead_at, reason, table, handler and key, and with `whole` the event itself. */
MUST_CHECK bool letters_list(struct letters *letters, bool whole,
                             void (*each)(void *context, const char *json), void *context,
                             struct error *err);

struct retried {
    int64_t published, pending; /* by the relay's side; for the inbox's processor */
    int64_t refused;            /* still dead, for a reason that is logged */
};
MUST_CHECK bool letters_retry(struct letters *letters, struct retried *retried, struct error *err);
/* An inbox row counts as processed from then on, so that its repeats are still dropped. */
MUST_CHECK bool letters_discard(struct letters *letters, int64_t *count, struct error *err);
