#include "inbox/process/routes.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "db/sql.h"
#include "inbox/handlers/sender.h"

enum {
    MAX_TYPES = 10000, /* types come from events, so the memory of them is bounded */
    /* The wait between probes of a receiver that is down starts at the handler's retry_delay, or at
     * this if that is longer, and grows to so many times as much. */
    FIRST_PROBE_MS = 1000,
    PROBE_GROWTH = 8,
};

static struct metric *outcome_counter(const char *handler, const char *outcome)
{
    return metric_get(METRIC_COUNTER, "walpost_inbox_handled_total",
                      "Attempts by outcome. Events without a handler count under an empty name.",
                      "handler", handler, "outcome", outcome, NULL);
}

static int64_t count_failed(const struct route *route)
{
    return metric_count(route->outcomes[FATE_RETRY]) + metric_count(route->outcomes[FATE_DEAD]);
}

static void add_metrics(struct route *route)
{
    const char *name = route->handler ? route->handler->name : "";
    route->outcomes[FATE_DEAD] = route->outcomes[FATE_PARKED] = outcome_counter(name, "dead");
    if (!route->handler) {
        route->outcomes[FATE_SKIPPED] = outcome_counter(name, "skipped");
        return;
    }
    route->outcomes[FATE_DONE] = outcome_counter(name, "done");
    route->outcomes[FATE_RETRY] = route->outcomes[FATE_POSTPONED] =
        route->outcomes[FATE_THROTTLED] = outcome_counter(name, "retry");
    route->saved_done = metric_count(route->outcomes[FATE_DONE]);
    route->saved_failed = count_failed(route);
    route->durations = metric_get(METRIC_HISTOGRAM, "walpost_inbox_handler_seconds",
                                  "Time of one attempt; in a SQL batch, the batch's average.",
                                  "handler", name, NULL);
}

static void start_route(struct route *route, const struct config *config,
                        const struct handler_config *handler)
{
    route->handler = handler;
    route->retries = handler_retries(config, handler);
    route->is_remote = handler_traits(handler)->is_remote;
    route->is_elsewhere = handler_traits(handler)->is_claimed;
    route->has_rate = handler_rate(handler).count > 0;
    route->cost_us = -1;
    if (route->is_remote) {
        int64_t first_ms = MIN(route->retries.delay_ms, FIRST_PROBE_MS);
        route->throttle =
            (struct throttle){sender_concurrency(handler), first_ms,
                              MIN(PROBE_GROWTH * first_ms, route->retries.max_delay_ms)};
    }
    add_metrics(route);
}

struct routes *routes_load(struct db *db, const struct inbox *inbox, atomic_long *died,
                           struct error *err)
{
    const GPtrArray *handlers = inbox->config->handlers;
    GUARD(routes_free) struct routes *routes = g_new0(struct routes, 1);
    routes->config = inbox->config;
    routes->count = handlers->len + 2;
    routes->all = g_new0(struct route, routes->count);
    routes->unhandled = &routes->all[handlers->len];
    routes->of_others = &routes->all[handlers->len + 1];
    routes->of_others->is_elsewhere = true;
    routes->functions = g_string_new("{}");
    routes->batch_functions = g_string_new("{}");
    routes->names = g_string_new("{\"\"}");
    routes->config_id = registry_config_id(inbox);
    routes->by_type = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    routes->died = died;

    for (guint i = 0; i < handlers->len; i++) {
        const struct handler_config *handler = handlers->pdata[i];
        struct route *route = &routes->all[i];
        g_autofree char *function = NULL;
        if (handler_traits(handler)->calls_function &&
            !(function = inbox_find_function_kind(db, inbox, handler, &route->takes_batch, err)))
            return NULL;
        route->number = (int)i + 1;
        start_route(route, inbox->config, handler);
        routes->any_sql |= function != NULL;
        routes->any_remote |= route->is_remote;
        sql_array_add(routes->functions, slice_of(route->takes_batch ? NULL : function));
        sql_array_add(routes->batch_functions, slice_of(route->takes_batch ? function : NULL));
        sql_array_add(routes->names, slice_of(handler->name));
    }
    add_metrics(routes->unhandled);
    return g_steal_pointer(&routes);
}

void routes_free(struct routes *routes)
{
    g_hash_table_unref(routes->by_type);
    g_clear_pointer(&routes->registry, registry_free);
    g_free(routes->config_id);
    g_string_free(routes->names, TRUE);
    g_string_free(routes->functions, TRUE);
    g_string_free(routes->batch_functions, TRUE);
    g_free(routes->all);
    g_free(routes);
}

static void adopt_pauses(struct routes *routes, const PGresult *pauses)
{
    for (int row = 0; row < PQntuples(pauses); row++) {
        struct route *route = routes_named(routes, db_text(pauses, row, 0));
        if (!route)
            continue;
        bool is_paused = db_bool(pauses, row, 1);
        if (is_paused != route->is_paused)
            log_info("handler \"%s\" is %s", route->handler->name,
                     is_paused ? "paused" : "resumed");
        route->is_paused = is_paused;
        throttle_share_rest(&route->throttle, db_number(pauses, row, 2), clock_ms());
    }
}

bool routes_refresh(struct routes *routes, struct db *db, const struct inbox *inbox, bool *changed,
                    struct error *err)
{
    struct registry *fresh = registry_read(db, inbox, err);
    if (!fresh)
        return false;
    struct registry *old = routes->registry;
    *changed = !old || old->version != fresh->version;
    if (old && !(g_strv_equal((const char *const *)old->other_types,
                              (const char *const *)fresh->other_types) &&
                 g_strv_equal((const char *const *)old->other_relay_types,
                              (const char *const *)fresh->other_relay_types)))
        g_hash_table_remove_all(routes->by_type);
    adopt_pauses(routes, fresh->pauses);
    g_clear_pointer(&routes->registry, registry_free);
    routes->registry = fresh;
    return true;
}

bool routes_save_totals(struct routes *routes, struct db *db, const struct inbox *inbox,
                        struct error *err)
{
    for (struct route *route = routes->all; route->handler; route++) {
        int64_t done = metric_count(route->outcomes[FATE_DONE]);
        int64_t failed = count_failed(route);
        if (done == route->saved_done && failed == route->saved_failed)
            continue;
        if (!registry_count(db, inbox, route->handler->name, done - route->saved_done,
                            failed - route->saved_failed, err))
            return false;
        route->saved_done = done;
        route->saved_failed = failed;
    }
    return true;
}

const struct handler_config *handler_for_type(const struct config *config, struct slice type)
{
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (!handler->fan_out && globs_match(handler->types, type))
            return handler;
    }
    return NULL;
}

struct route *routes_named(const struct routes *routes, const char *handler)
{
    for (struct route *route = routes->all; route->handler; route++) {
        if (strcmp(route->handler->name, handler) == 0)
            return route;
    }
    return NULL;
}

static struct route *route_unhandled(const struct routes *routes, const char *type)
{
    if (routes->config->inbox.on_unhandled == ON_UNHANDLED_LEAVE)
        return NULL;
    if (routes->config->inbox.on_unhandled == ON_UNHANDLED_SKIP)
        log_warning(
            "no handler matches type \"%s\", so its events are skipped (hint: add one and run "
            "`walpost reprocess --skipped`, or set inbox.on_unhandled)",
            type);
    return routes->unhandled;
}

static struct route *match(const struct routes *routes, const char *signed_type)
{
    const char *type = signed_type + 1;
    /* A task gets here only when no registered handler has matched it. */
    if (*signed_type == '?')
        return route_unhandled(routes, type);
    const struct handler_config *handler = handler_for_type(routes->config, slice_of(type));
    if (handler)
        return routes_named(routes, handler->name);
    const struct registry *registry = routes->registry;
    if (!globs_match(*signed_type == '+' ? registry->other_relay_types : registry->other_types,
                     slice_of(type)))
        return route_unhandled(routes, type);
    log_info("events of type \"%s\" wait for another process, which has a handler for them", type);
    return routes->of_others;
}

struct route *routes_find(struct routes *routes, const char *signed_type, bool *is_new)
{
    void *route = NULL;
    if (g_hash_table_lookup_extended(routes->by_type, signed_type, NULL, &route))
        return route;
    if (g_hash_table_size(routes->by_type) == MAX_TYPES)
        g_hash_table_remove_all(routes->by_type);
    route = match(routes, signed_type);
    g_hash_table_insert(routes->by_type, g_strdup(signed_type), route);
    *is_new = true;
    return route;
}

struct route *routes_find_task(struct routes *routes, const char *handler, const char *type)
{
    struct route *route = NULL;
    if (*handler) {
        route = routes_named(routes, handler);
    } else {
        g_autofree char *signed_type = g_strconcat("?", type, NULL);
        route = routes_find(routes, signed_type, &(bool){false});
    }
    if (!route || (route->handler && !globs_match(route->handler->types, slice_of(type))))
        return routes->of_others;
    return route;
}

int routes_room(const struct route *route, struct room room, bool for_retries, int64_t now_ms)
{
    int workers = for_retries ? MIN(room.workers, room.retry_workers) : room.workers;
    if (route->is_remote ? room.bytes <= 0 : workers <= 0)
        return 0;
    return route_room(route, for_retries, now_ms);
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

GString *routes_unwanted_types(const struct routes *routes, struct room room, bool for_retries,
                               int64_t now_ms)
{
    g_autofree bool *full = g_new(bool, routes->count);
    for (size_t i = 0; i < routes->count; i++)
        full[i] = routes_room(&routes->all[i], room, for_retries, now_ms) == 0;
    return list_types(routes, full);
}
