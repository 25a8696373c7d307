/* Which handler an event's type goes to. Only the dispatcher calls these, and only it touches a
 * route's `running` and `cost_us`; other threads may read the rest. */
#pragma once

#include "base/metrics.h"
#include "inbox/store/inbox.h"

#include <stdatomic.h>

enum fate {
    FATE_NONE, /* it did not run, and stays as it was */
    FATE_DONE,
    FATE_RETRY,
    FATE_DEAD,
    FATE_PARKED, /* dead without a further attempt */
    FATE_ALONE,  /* it held its batch up, and gets a transaction of its own at no charge */
};

struct route {
    const struct handler_config *handler; /* NULL for events that no handler runs on */
    int number;                           /* from 1; its place in routes.functions */
    int concurrency;                      /* 0 unless it is remote */
    int running;
    int64_t cost_us; /* what one event last took in a batch; negative while unknown */
    struct metric *outcomes[FATE_ALONE + 1]; /* NULL for fates that are not counted */
    struct metric *durations;
    _Atomic int64_t quiet_until_ms; /* limits the log lines about retries */
};

struct routes {
    const struct config *config;
    size_t count;
    struct route *all; /* the handlers in order, then `unhandled` */
    struct route *unhandled;
    bool any_sql, any_remote;
    GString *functions; /* a SQL array; NULL for routes that call none */
    GHashTable *by_type;
};

/* The first handler whose globs match, or NULL. */
const struct handler_config *handler_for_type(const struct config *config, struct slice type);

/* Checks the SQL handlers' functions. */
struct routes *routes_load(struct db *db, const struct inbox *inbox, struct error *err);
void routes_free(struct routes *routes);
GUARD_DEFINE(routes, routes_free)

/* NULL where the type is left to another poller. `is_new` is set for a type not seen before. */
struct route *routes_find(struct routes *routes, const char *type, bool *is_new);

/* New SQL arrays of the types seen so far that are left to another poller, and of those and the
 * ones that nothing has room for. */
GString *routes_left_types(const struct routes *routes);
GString *routes_unwanted_types(const struct routes *routes, bool worker_free, bool memory_free);
