/* What the processes of one inbox know of each other: their handlers, and each handler's pause and
 * rate. */
#pragma once

#include "inbox/store/inbox.h"

/* A new string that is the same for all processes with these handlers. */
char *registry_config_id(const struct inbox *inbox);

/* Says that a process has this configuration's handlers, and forgets those that nobody has had for
 * inbox.remember_handlers. `is_start` is false for the repeats of a process that goes on running.
 */
MUST_CHECK bool registry_add(struct db *db, const struct inbox *inbox, bool is_start,
                             struct error *err);

struct registry {
    int64_t version; /* grows with every change of what follows */
    bool uses_tasks;
    /* Globs of the types that other processes have handlers for: among rows that no relay stored,
     * and among those of this configuration's relay. */
    char **other_types, **other_relay_types;
    /* Rows of a handler's name, whether it is paused, and for how many more milliseconds its
     * receiver has asked for a rest. */
    PGresult *pauses;
};

struct registry *registry_read(struct db *db, const struct inbox *inbox, struct error *err);
void registry_free(struct registry *registry);
GUARD_DEFINE(registry, registry_free)

/* Pauses a handler for all processes and workers, or resumes it, which also ends a rest that its
 * receiver asked for. What is running goes on. `changed` is false where it was so already. */
MUST_CHECK bool inbox_pause(struct db *db, const struct inbox *inbox, const char *handler,
                            bool paused, bool *changed, struct error *err);
/* Makes all processes give the handler's receiver a rest. */
MUST_CHECK bool registry_hold(struct db *db, const struct inbox *inbox, const char *handler,
                              int64_t rest_ms, struct error *err);

/* Adds to the handler's totals of attempts, unless someone has its row locked. */
MUST_CHECK bool registry_count(struct db *db, const struct inbox *inbox, const char *handler,
                               int64_t done, int64_t failed, struct error *err);

struct allowance {
    int available;   /* attempts that may start now */
    int64_t wait_ms; /* until the next one may */
};

/* Spends that many attempts of the handler's rate_limit, which may be 0, and says what is left. It
 * runs in the caller's transaction, under the inbox's lock. */
MUST_CHECK bool registry_spend_rate(struct db *db, const struct inbox *inbox,
                                    const struct handler_config *handler, int spent,
                                    struct allowance *left, struct error *err);

/* A new SQL array of LIKE patterns that match what the globs do. */
GString *registry_patterns(char *const *globs);
