/* Which route an event takes. Only the dispatcher calls these, apart from routes_named(). */
#pragma once

#include "inbox/process/route.h"
#include "inbox/store/registry.h"

struct routes {
    const struct config *config;
    size_t count;
    struct route *all; /* the handlers in order, then the next two */
    struct route *unhandled;
    struct route *of_others; /* the types that only another process has a handler for */
    bool any_sql, any_remote;
    GString *functions, *batch_functions; /* SQL arrays; NULL for routes that call no such one */
    GString *names; /* a SQL array of the handlers' names, and the empty one */
    char *config_id;
    struct registry *registry;
    GHashTable *by_type;
    atomic_long *died; /* counts the events that die in this process */
};

/* The first handler without fan_out whose globs match, or NULL. */
const struct handler_config *handler_for_type(const struct config *config, struct slice type);

/* Checks the SQL handlers' functions. Call routes_refresh() before any of the rest. */
struct routes *routes_load(struct db *db, const struct inbox *inbox, atomic_long *died,
                           struct error *err);
void routes_free(struct routes *routes);
GUARD_DEFINE(routes, routes_free)

/* Reads the other processes' handlers and the pauses, and says whether anything has changed. */
MUST_CHECK bool routes_refresh(struct routes *routes, struct db *db, const struct inbox *inbox,
                               bool *changed, struct error *err);

/* Adds the attempts that the metrics have counted since the last call to the handlers' totals. */
MUST_CHECK bool routes_save_totals(struct routes *routes, struct db *db, const struct inbox *inbox,
                                   struct error *err);

/* The route of a row, by what walpost.inbox_signed_type() gives for it. NULL where it is left to
 * another poller. `is_new` is set for a type not seen before. */
struct route *routes_find(struct routes *routes, const char *signed_type, bool *is_new);
/* The route of a task. */
struct route *routes_find_task(struct routes *routes, const char *handler, const char *type);
/* NULL where this process has no such handler. */
struct route *routes_named(const struct routes *routes, const char *handler);

/* What the process can take on, besides what each route says. */
struct room {
    int workers;
    int retry_workers; /* how many of those may take a batch of retries */
    int64_t bytes;     /* for remote events */
};

/* route_room(), but 0 where the process lacks a worker or the memory. */
int routes_room(const struct route *route, struct room room, bool for_retries, int64_t now_ms);

/* New SQL arrays of the signed types seen so far that are left to another poller, and of those and
 * the ones that there is no room for. */
GString *routes_left_types(const struct routes *routes);
GString *routes_unwanted_types(const struct routes *routes, struct room room, bool for_retries,
                               int64_t now_ms);
