/* A pipeline's events wherever they are kept: in the outbox, among the scheduled ones, in the inbox
 * and among the dead letters. An inbox event counts once for each of its handlers. */
#pragma once

#include "inbox/store/inbox.h"
#include "ops/filter.h"
#include "outbox/names.h"
#include "outbox/outboxes.h"

/* A set of bits, in the order of event_state_names. */
enum event_state {
    EVENT_PENDING = 1,
    EVENT_RETRYING = 2,
    EVENT_SCHEDULED = 4,
    EVENT_DEAD = 8,
    EVENT_SKIPPED = 16,
    EVENT_DONE = 32,
    EVENT_DISCARDED = 64,
    EVENT_ANY_STATE = 127,
};
/* Ends with NULL. */
extern const char *const event_state_names[];
/* The state of that name, in any letter case, or 0 and an ERROR_CONFIG. */
unsigned event_state_parse(const char *name, struct error *err);

/* It borrows what it points to. */
struct events_choice {
    unsigned states;
    const struct event_filter *filter;
    /* NULL-terminated, or NULL for any. An event answers to its id here, to its producer's id and
     * to the name that it was scheduled under. */
    char *const *ids;
    /* Leaves out the outbox's own rows, which are the application's to change. */
    bool only_steerable;
    /* Takes every row of an outbox for done, also one whose state no list would show. */
    bool has_every_row;
    /* The filter's times are about the column `at`, by which pages are sorted. */
    bool is_paged;
};

/* The events that a command has chosen. */
struct events {
    const struct config *config;
    struct db *db;
    struct names names;
    struct outboxes *outboxes; /* NULL without a relay */
    struct inbox *inbox;       /* NULL without one */
    struct events_choice choice;
    /* On the columns id, event_id, name, handler, type, topic, key, reason, time and at. */
    char *condition;
};

/* `timeout_ms` is the limit of each statement; 0 is none. */
struct events *events_open(const struct config *config, int64_t timeout_ms, struct error *err);
void events_close(struct events *events);
GUARD_DEFINE(events, events_close)

/* Says which events the calls below are about. */
MUST_CHECK bool events_choose(struct events *events, struct events_choice choice,
                              struct error *err);
MUST_CHECK bool events_count(struct events *events, int64_t *count, struct error *err);
/* Keeps the choice to the events that it has now, as page_confirm() does. */
MUST_CHECK bool events_confirm(struct events *events, int64_t most, struct error *err);

/* Calls `each` with a JSON object for every event, oldest first. */
MUST_CHECK bool events_list(struct events *events, void (*each)(void *context, const char *json),
                            void *context, struct error *err);
/* Fails with an ERROR_FAILED that names the first chosen id that no event answers to. */
MUST_CHECK bool events_check_ids(struct events *events, struct error *err);

/* These change the chosen inbox events and scheduled events in one transaction, and add to `count`.
 * They pass over an event whose handler is running. */
MUST_CHECK bool events_retry(struct events *events, int64_t *count, struct error *err);
MUST_CHECK bool events_cancel(struct events *events, int64_t *count, struct error *err);

/* A new copy of an id that a person gave, with a UUID as PostgreSQL prints it. */
char *event_id_normalize(const char *id);

/* For the files of this folder: a new SQL list of the names of `states`, such as ('dead', 'done').
 */
char *events_state_list(unsigned states);
