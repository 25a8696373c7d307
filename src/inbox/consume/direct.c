#include "inbox/consume/direct.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "db/array.h"
#include "inbox/process/batch.h"
#include "inbox/process/plan.h"

enum {
    /* Beside a slower handler the saving is small, and the processor has several workers for it. */
    SLOW_EVENT_US = 500,
    FIRST_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 300000,
};

/* What walpost.inbox_run_handlers() raises for a handler that could see the rows' early marks. */
#define READS_THE_TABLE "WP005"

/* A handler that held the consumer up is left to the processor, for longer each time. */
struct pause {
    int64_t until_ms, count;
};

struct direct {
    const struct config *config;
    struct db *db;
    int64_t used_ms;
    struct tables tables;
    struct routes *routes;
    atomic_long died;
    struct pause *pauses; /* one for each handler */
    bool is_waiting;
};

/* One batch. Its lanes are numbered from 0 where they have a key, and else from its end. */
struct attempt {
    struct direct *direct;
    GArray *arrivals;
    struct job *job;
    struct route **routes; /* of each arrival; NULL where it is the processor's */
    guint *lanes;          /* of each arrival */
    bool *is_held;         /* of each lane: its later events are the processor's */
    bool is_behind;
};

static bool can_run(const struct handler_config *handler)
{
    return handler_traits(handler)->calls_function && handler_rate(handler).count == 0;
}

struct direct *direct_new(const struct config *config)
{
    bool any_can_run = false;
    for (guint i = 0; i < config->handlers->len; i++) {
        const struct handler_config *handler = config->handlers->pdata[i];
        if (handler_traits(handler)->is_claimed || handler->fan_out || handler->order != ORDER_KEY)
            return NULL;
        any_can_run |= can_run(handler);
    }
    if (!any_can_run)
        return NULL;
    struct direct *direct = g_new0(struct direct, 1);
    direct->config = config;
    direct->pauses = g_new0(struct pause, config->handlers->len);
    return direct;
}

void direct_free(struct direct *direct)
{
    g_clear_pointer(&direct->db, db_close);
    g_clear_pointer(&direct->routes, routes_free);
    g_clear_pointer(&direct->tables.inbox, inbox_free);
    g_free(direct->pauses);
    g_free(direct);
}

static void pause_route(struct direct *direct, const struct route *route, bool for_good)
{
    struct pause *pause = &direct->pauses[route->number - 1];
    int64_t now_ms = clock_ms();
    if (for_good)
        pause->until_ms = INT64_MAX;
    if (now_ms < pause->until_ms)
        return;
    pause->count = now_ms - pause->until_ms > LONGEST_PAUSE_MS ? 1 : pause->count + 1;
    int64_t pause_ms =
        backoff_delay_ms((struct backoff){FIRST_PAUSE_MS, LONGEST_PAUSE_MS}, pause->count, 0);
    pause->until_ms = now_ms + pause_ms;
    log_debug("the consumer leaves handler \"%s\" to the processor for %s", route->handler->name,
              duration_text(pause_ms).text);
}

static void pause_all(const struct attempt *attempt, bool for_good)
{
    for (guint i = 0; i < attempt->arrivals->len; i++) {
        if (attempt->routes[i])
            pause_route(attempt->direct, attempt->routes[i], for_good);
    }
}

/* Says whether any event has a handler that may run. */
static bool find_routes(const struct attempt *attempt)
{
    const struct direct *direct = attempt->direct;
    int64_t now_ms = clock_ms();
    bool any = false;
    for (guint i = 0; i < attempt->arrivals->len; i++) {
        const struct arrival *arrival = &g_array_index(attempt->arrivals, struct arrival, i);
        const struct handler_config *handler =
            handler_for_type(direct->config, arrival->event.type);
        if (arrival->refusal || !handler || !can_run(handler))
            continue;
        struct route *route = routes_named(direct->routes, handler->name);
        if (now_ms < direct->pauses[route->number - 1].until_ms)
            continue;
        attempt->routes[i] = route;
        any = true;
    }
    return any;
}

/* Numbers the lanes, and adds the topic and key of each that has one to those arrays. */
static void find_lanes(const struct attempt *attempt, GString *topics, GString *keys)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) hex = g_string_new(NULL);
    guint keyless = attempt->arrivals->len;
    for (guint i = 0; i < attempt->arrivals->len; i++) {
        const struct arrival *arrival = &g_array_index(attempt->arrivals, struct arrival, i);
        struct slice topic = arrival->record.topic;
        struct slice key = store_as_text(hex, arrival->event.key);
        if (!key.data) {
            attempt->lanes[i] = --keyless;
            continue;
        }
        g_autofree char *name =
            g_strdup_printf("%.*s %.*s", (int)topic.size, topic.data, (int)key.size, key.data);
        const guint *lane = g_hash_table_lookup(known, name);
        attempt->lanes[i] = lane ? *lane : g_hash_table_size(known);
        if (lane)
            continue;
        g_hash_table_insert(known, g_steal_pointer(&name), &attempt->lanes[i]);
        array_add(topics, topic);
        array_add(keys, key);
    }
}

static bool claim_keys(struct attempt *attempt, struct db *db, bool *is_claimed, struct error *err)
{
    struct direct *direct = attempt->direct;
    g_autoptr(GString) topics = array_new(TYPE_TEXT);
    g_autoptr(GString) keys = array_new(TYPE_TEXT);
    find_lanes(attempt, topics, keys);
    g_autofree char *arguments = g_strdup_printf("'%s', %s, $1, $2", attempt->job->claim,
                                                 number_text(direct->config->inbox.lease_ms).text);
    g_autofree char *sql = inbox_call(direct->tables.inbox, "inbox_claim_keys", arguments);
    g_autoptr(PGresult) rows = array_query(db, sql, (GString *[]){topics, keys}, 2, err);
    if (!rows)
        return FAIL_PREFIX(err, "could not claim keys of %s", direct->tables.inbox->name);
    *is_claimed = db_text(rows, 0, 0) != NULL;
    if (!*is_claimed)
        return true;
    g_auto(GStrv) held = g_strsplit(db_text(rows, 0, 0), ",", -1);
    for (char **lane = held; *lane; lane++)
        attempt->is_held[g_ascii_strtoull(*lane, NULL, 10)] = true;
    attempt->is_behind = db_bool(rows, 0, 1);
    g_auto(GStrv) paused = g_strsplit(db_text(rows, 0, 2), "\n", -1);
    for (guint i = 0; i < attempt->arrivals->len; i++) {
        if (attempt->routes[i] &&
            g_strv_contains((const char *const *)paused, attempt->routes[i]->handler->name))
            attempt->routes[i] = NULL;
    }
    return true;
}

/* Says whether any event is to be handled at once. */
static bool choose_events(struct attempt *attempt)
{
    bool any = false;
    for (guint i = 0; i < attempt->arrivals->len; i++) {
        struct arrival *arrival = &g_array_index(attempt->arrivals, struct arrival, i);
        if (arrival->refusal)
            continue;
        attempt->is_behind &= attempt->routes[i] != NULL;
        attempt->is_held[attempt->lanes[i]] |= !attempt->routes[i];
        arrival->is_processed = !attempt->is_held[attempt->lanes[i]];
        any |= arrival->is_processed;
    }
    return any;
}

/* A repeat's first copy may have been stored as pending since the claim, by the member that had the
 * partition before. So the later events of its key are left to the processor too. */
static void fill_job(const struct attempt *attempt)
{
    memset(attempt->is_held, 0, attempt->arrivals->len * sizeof(bool));
    for (guint i = 0; i < attempt->arrivals->len; i++) {
        const struct arrival *arrival = &g_array_index(attempt->arrivals, struct arrival, i);
        if (!arrival->is_processed)
            continue;
        attempt->is_held[attempt->lanes[i]] |= !arrival->is_new;
        if (!arrival->is_new)
            continue;
        struct item item = {.lane = attempt->lanes[i],
                            .sequence = i,
                            .route = attempt->routes[i],
                            .is_held = attempt->is_held[attempt->lanes[i]]};
        uuid_copy(item.token, arrival->token);
        uuid_copy(item.id, arrival->token);
        g_array_append_val(attempt->job->items, item);
    }
}

static void pause_slow_routes(const struct attempt *attempt)
{
    const struct job *job = attempt->job;
    int64_t ran = 0;
    for (guint i = 0; i < job->items->len; i++) {
        const struct item *item = job_item(job, i);
        ran += item->fate != FATE_NONE;
        if (item->fate == FATE_ALONE)
            pause_route(attempt->direct, item->route, false);
    }
    if (job->must_commit || job->handlers_us > MAX(PLAN_BATCH_US, ran * SLOW_EVENT_US))
        pause_all(attempt, false);
}

static bool store_and_run(const struct attempt *attempt, const struct db *model, store_fn *store,
                          void *context, struct error *err)
{
    struct direct *direct = attempt->direct;
    if (!direct->db && !(direct->db = db_open(direct->config, DB_POOLED, err)))
        return false;
    direct->used_ms = clock_ms();
    direct->db->keep_waiting = model->keep_waiting;
    direct->db->context = model->context;
    /* Events are stored at this level, and handlers run at the database's. */
    if (strcmp(direct->db->application.isolation, "read committed") != 0)
        return FAIL(err, ERROR_TRANSIENT, "the default isolation level is not read committed");
    if (!store(context, direct->db, err))
        return false;
    fill_job(attempt);
    return batch_run_stored(direct->db, &direct->tables, direct->routes, attempt->job, err);
}

static bool run(struct attempt *attempt, struct db *db, store_fn *store, void *context,
                bool *is_stored, struct error *err)
{
    struct direct *direct = attempt->direct;
    bool is_claimed = false;
    if (!claim_keys(attempt, db, &is_claimed, err))
        return false;
    if (!is_claimed) {
        pause_all(attempt, false);
        return true;
    }
    bool any = choose_events(attempt);
    direct->is_waiting = attempt->is_behind;
    struct error cause;
    *is_stored = any && store_and_run(attempt, db, store, context, &cause);
    if (*is_stored) {
        pause_slow_routes(attempt);
        return true;
    }
    if (any) {
        log_failure(LOG_DEBUG, &cause);
        g_clear_pointer(&direct->db, db_close);
        pause_all(attempt, strcmp(cause.sqlstate, READS_THE_TABLE) == 0);
    }
    for (guint i = 0; i < attempt->arrivals->len; i++)
        g_array_index(attempt->arrivals, struct arrival, i).is_processed = false;
    return settle_release(db, &attempt->job, 1, &(bool){false}, err);
}

static bool load(struct direct *direct, struct db *db, struct error *err)
{
    struct tables *tables = &direct->tables;
    if (!tables->inbox && !(tables->inbox = inbox_load(db, direct->config, err)))
        return false;
    if (!direct->routes)
        direct->routes = routes_load(db, tables->inbox, &direct->died, err);
    return direct->routes != NULL;
}

bool direct_store(struct direct *direct, struct db *db, GArray *arrivals, store_fn *store,
                  void *context, bool *is_stored, struct error *err)
{
    if (!load(direct, db, err))
        return false;
    g_autofree struct route **routes = g_new0(struct route *, arrivals->len);
    g_autofree guint *lanes = g_new(guint, arrivals->len);
    g_autofree bool *is_held = g_new0(bool, arrivals->len);
    struct attempt attempt = {direct, arrivals, job_new(JOB_BATCH), routes, lanes, is_held};
    direct->is_waiting = false;
    bool ok = !find_routes(&attempt) || run(&attempt, db, store, context, is_stored, err);
    job_free(attempt.job);
    return ok;
}

int64_t direct_died(const struct direct *direct)
{
    return direct->died;
}

bool direct_is_waiting(const struct direct *direct)
{
    return direct->is_waiting;
}

void direct_rest(struct direct *direct)
{
    struct error ignored;
    if (direct->db &&
        (clock_ms() - direct->used_ms > REST_AFTER_MS || !db_check(direct->db, &ignored)))
        g_clear_pointer(&direct->db, db_close);
}
