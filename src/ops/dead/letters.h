/* The dead letters of both sides: the relay's parked events, the inbox's dead rows, and records
 * that the inbox could not store. */
#pragma once

#include "inbox/store/inbox.h"
#include "outbox/names.h"

/* Covers the sides that the configuration has. */
struct letters {
    const struct config *config;
    struct db *db;
    struct names *relay; /* NULL for a side that it lacks */
    struct inbox *inbox;
};

struct letters *letters_open(const struct config *config, struct error *err);
void letters_close(struct letters *letters);
GUARD_DEFINE(letters, letters_close)

/* `ids` is NULL-terminated, or NULL for all. An inbox event answers to its token and to its
 * producer's id. */

/* Calls `each` with a JSON object for every letter, oldest first: side, id, topic, type, attempts,
 * dead_at and reason, and with `whole` the event itself. */
MUST_CHECK bool letters_list(struct letters *letters, char *const *ids, bool whole,
                             void (*each)(void *context, const char *json), void *context,
                             struct error *err);
/* Fails with an ERROR_FAILED that names the first id that is no dead letter's. */
MUST_CHECK bool letters_check_ids(struct letters *letters, char *const *ids, struct error *err);

struct retried {
    int64_t published, pending; /* by the relay's side; for the inbox's processor */
    int64_t refused;            /* still dead, for a reason that is logged */
};
MUST_CHECK bool letters_retry(struct letters *letters, char *const *ids, struct retried *retried,
                              struct error *err);
/* An inbox row counts as processed from then on, so that its repeats are still dropped. */
MUST_CHECK bool letters_discard(struct letters *letters, char *const *ids, int64_t *count,
                                struct error *err);
