#include "console/sampler.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/thread.h"
#include "console/overview.h"
#include "console/problems.h"
#include "console/rates.h"
#include "console/route.h"

/* The pause between two samples is at least an interval, and at least so many times as long as
 * sampling all pipelines of that database takes. That bounds the share of a core that it costs. */
enum {
    VIEWED_INTERVAL_MS = 2000,
    VIEWED_PAUSE_FACTOR = 5,
    INTERVAL_MS = 10000,
    PAUSE_FACTOR = 20,
    LONGEST_PAUSE_MS = 120000,
    TICK_MS = 250,
    /* A large backlog on a busy server is slow to count, and that is when the figures matter. */
    STATEMENT_TIMEOUT_MS = 15000,
};

struct sampled {
    struct overview *overview;
    struct outboxes *outboxes;
    GQueue readings;
    int64_t at_ms, took_ms;
};

struct database {
    GArray *pipelines; /* of struct sampled */
    struct db *db;
};

static struct sampled *sampled_at(const struct database *database, guint i)
{
    return &g_array_index(database->pipelines, struct sampled, i);
}

static void disconnect(struct database *database)
{
    g_clear_pointer(&database->db, db_close);
    for (guint i = 0; i < database->pipelines->len; i++)
        g_clear_pointer(&sampled_at(database, i)->outboxes, outboxes_free);
}

/* One failure stands for all pipelines, since each attempt may take seconds. */
static bool reconnect(struct database *database)
{
    struct error err;
    if (database->db && db_check(database->db, &err))
        return true;
    disconnect(database);
    database->db = route_open_db(sampled_at(database, 0)->overview->entry->config, &err);
    for (guint i = 0; !database->db && i < database->pipelines->len; i++) {
        struct sampled *sampled = sampled_at(database, i);
        overview_set_failure(sampled->overview, &err);
        sampled->at_ms = clock_ms();
        sampled->took_ms = 0;
    }
    return database->db != NULL;
}

static void sample(struct database *database, struct sampled *sampled)
{
    struct db *db = database->db;
    db->timeout_ms = STATEMENT_TIMEOUT_MS;
    struct error err;
    int64_t started_ms = clock_ms();
    GUARD(status_free)
    struct status *status =
        status_sample(db, sampled->overview->entry->config, &sampled->outboxes, &err);
    double *rates = status ? rates_read(db, status, &sampled->readings, &err) : NULL;
    sampled->at_ms = clock_ms();
    sampled->took_ms = sampled->at_ms - started_ms;
    if (rates) {
        overview_set_sample(sampled->overview, g_steal_pointer(&status), rates);
        return;
    }
    overview_set_failure(sampled->overview, &err);
    g_clear_pointer(&sampled->outboxes, outboxes_free);
    if (db_rollback(db) && !db->given_up)
        return;
    /* That time went on waiting for a server that is away, and says nothing of the cost. */
    sampled->took_ms = 0;
    disconnect(database);
}

static bool is_due(const struct sampled *sampled, int64_t round_ms)
{
    if (atomic_exchange(&sampled->overview->is_outdated, false) || !sampled->at_ms)
        return true;
    int64_t pause_ms = overview_is_viewed(sampled->overview)
                           ? MAX(VIEWED_INTERVAL_MS, VIEWED_PAUSE_FACTOR * round_ms)
                           : MAX(INTERVAL_MS, PAUSE_FACTOR * round_ms);
    return clock_ms() - sampled->at_ms >= MIN(pause_ms, LONGEST_PAUSE_MS);
}

static void *run_database(void *pipelines)
{
    struct database database = {pipelines};
    guint count = database.pipelines->len;
    do {
        int64_t round_ms = 0;
        for (guint i = 0; i < count; i++)
            round_ms += sampled_at(&database, i)->took_ms;
        for (guint i = 0; i < count && !stop_requested(); i++) {
            if (is_due(sampled_at(&database, i), round_ms) && reconnect(&database))
                sample(&database, sampled_at(&database, i));
        }
    } while (stop_sleep_ms(TICK_MS));
    disconnect(&database);
    for (guint i = 0; i < count; i++)
        g_queue_clear_full(&sampled_at(&database, i)->readings, g_free);
    g_array_unref(database.pipelines);
    return NULL;
}

/* One pipeline at a time, because the checks take a WAL sender, of which there may be few. */
static void *run_doctor(void *pointer)
{
    const GPtrArray *overviews = pointer;
    while (stop_sleep_ms(TICK_MS)) {
        for (guint i = 0; i < overviews->len && !stop_requested(); i++) {
            struct overview *overview = overviews->pdata[i];
            if (!overview_needs_doctor(overview))
                continue;
            overview_set_findings(overview, problems_of_doctor(overview->entry->config));
            stop_sleep_ms(VIEWED_INTERVAL_MS);
        }
    }
    return NULL;
}

static bool logs_in_alike(const struct postgres_config *a, const struct postgres_config *b)
{
    return g_strcmp0(a->url, b->url) == 0 && g_strcmp0(a->password, b->password) == 0 &&
           g_strcmp0(a->password_command, b->password_command) == 0 && a->auth == b->auth;
}

/* Returns the array of struct sampled for the configuration's database, which may be new. */
static GArray *database_of(GPtrArray *databases, const struct config *config)
{
    for (guint i = 0; i < databases->len; i++) {
        GArray *pipelines = databases->pdata[i];
        const struct overview *first = g_array_index(pipelines, struct sampled, 0).overview;
        if (logs_in_alike(&first->entry->config->postgres, &config->postgres))
            return pipelines;
    }
    g_ptr_array_add(databases, g_array_new(FALSE, FALSE, sizeof(struct sampled)));
    return databases->pdata[databases->len - 1];
}

GPtrArray *sampler_start(GPtrArray *overviews)
{
    g_autoptr(GPtrArray) databases = g_ptr_array_new();
    for (guint i = 0; i < overviews->len; i++) {
        struct sampled sampled = {overviews->pdata[i]};
        const struct config *config = sampled.overview->entry->config;
        if (config)
            g_array_append_val(database_of(databases, config), sampled);
    }
    GPtrArray *threads = g_ptr_array_new();
    for (guint i = 0; i < databases->len; i++)
        g_ptr_array_add(threads, thread_start("sampler", run_database, databases->pdata[i]));
    g_ptr_array_add(threads, thread_start("doctor", run_doctor, overviews));
    return threads;
}
