#include "inbox/process/routes.h"

#include "base/text.h"
#include "db/sql.h"
#include "inbox/handlers/sender.h"

/* Types come from events, so the memory of them is bounded. */
enum {
    MAX_TYPES = 10000
};

static struct metric *outcome_counter(const char *handler, const char *outcome)
{
    return metric_get(METRIC_COUNTER, "walpost_inbox_handled_total",
                      "Attempts by outcome. Events without a handler count under an empty name.",
                      "handler", handler, "outcome", outcome, NULL);
}

static void add_metrics(struct route *route)
{
    const char *name = route->handler ? route->handler->name : "";
    route->outcomes[FATE_DONE] = outcome_counter(name, route->handler ? "done" : "skipped");
    route->outcomes[FATE_DEAD] = route->outcomes[FATE_PARKED] = outcome_counter(name, "dead");
    if (!route->handler)
        return;
    route->outcomes[FATE_RETRY] = outcome_counter(name, "retry");
    route->durations = metric_get(METRIC_HISTOGRAM, "walpost_inbox_handler_seconds",
                                  "Time of one attempt; in a SQL batch, the batch's average.",
                                  "handler", name, NULL);
}

struct routes *routes_load(struct db *db, const struct inbox *inbox, struct error *err)
{
    const GPtrArray *handlers = inbox->config->handlers;
    GUARD(routes_free) struct routes *routes = g_new0(struct routes, 1);
    routes->config = inbox->config;
    routes->count = handlers->len + 1;
    routes->all = g_new0(struct route, routes->count);
    routes->unhandled = &routes->all[handlers->len];
    routes->functions = g_string_new("{}");
    routes->by_type = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < handlers->len; i++) {
        const struct handler_config *handler = handlers->pdata[i];
        struct route *route = &routes->all[i];
        route->handler = handler;
        route->number = (int)i + 1;
        route->cost_us = -1;
        g_autofree char *function = NULL;
        if (handler->kind != HANDLER_SQL)
            route->concurrency = sender_concurrency(handler);
        else if (!(function = inbox_find_function(db, inbox, handler, err)))
            return NULL;
        routes->any_sql |= function != NULL;
        routes->any_remote |= function == NULL;
        sql_array_add(routes->functions, slice_of(function));
        add_metrics(route);
    }
    add_metrics(routes->unhandled);
    return g_steal_pointer(&routes);
}

void routes_free(struct routes *routes)
{
    g_hash_table_unref(routes->by_type);
    g_string_free(routes->functions, TRUE);
    g_free(routes->all);
    g_free(routes);
}

const struct handler_config *handler_for_type(const struct config *config, struct slice type)
{
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (globs_match(handler->types, type))
            return handler;
    }
    return NULL;
}

static struct route *match(const struct routes *routes, const char *type)
{
    guint index = 0;
    if (g_ptr_array_find(routes->config->handlers, handler_for_type(routes->config, slice_of(type)),
                         &index))
        return &routes->all[index];
    if (routes->config->inbox.on_unhandled == ON_UNHANDLED_LEAVE)
        return NULL;
    if (routes->config->inbox.on_unhandled == ON_UNHANDLED_SKIP)
        log_warning("no handler matches type \"%s\", so its events are marked processed (hint: add "
                    "one, or set inbox.on_unhandled)",
                    type);
    return routes->unhandled;
}

struct route *routes_find(struct routes *routes, const char *type, bool *is_new)
{
    void *route = NULL;
    if (g_hash_table_lookup_extended(routes->by_type, type, NULL, &route))
        return route;
    if (g_hash_table_size(routes->by_type) == MAX_TYPES)
        g_hash_table_remove_all(routes->by_type);
    route = match(routes, type);
    g_hash_table_insert(routes->by_type, g_strdup(type), route);
    *is_new = true;
    return route;
}

static GString *list_types(const struct routes *routes, const bool *full)
{
    GString *types = g_string_new("{}");
    GHashTableIter each;
    g_hash_table_iter_init(&each, routes->by_type);
    for (void *type, *route; g_hash_table_iter_next(&each, &type, &route);) {
        if (!route || (full && full[(struct route *)route - routes->all]))
            sql_array_add(types, slice_of(type));
    }
    return types;
}

GString *routes_left_types(const struct routes *routes)
{
    return list_types(routes, NULL);
}

GString *routes_unwanted_types(const struct routes *routes, bool worker_free, bool memory_free)
{
    g_autofree bool *full = g_new(bool, routes->count);
    for (size_t i = 0; i < routes->count; i++) {
        const struct route *route = &routes->all[i];
        full[i] = route->concurrency ? !memory_free || route->running == route->concurrency
                                     : !worker_free;
    }
    return list_types(routes, full);
}
