/* The dispatcher: the one thread of a process that claims rows. It hands them to the pool. */
#include "inbox/process/processor.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/supervisor.h"
#include "db/sql.h"
#include "inbox/process/plan.h"
#include "inbox/process/pool.h"
#include "inbox/process/search.h"

#include <poll.h>

enum {
    REMOTE_BYTES = 8 * 1024 * 1024,
    IDLE_CHECK_MS = 200, /* how soon until_idle is noticed */
};

/* It outlives its connection, so that calls under way survive a database outage. */
struct dispatcher {
    const struct config *config;
    struct processor_options *options;
    struct tables tables;
    struct routes *routes;
    struct pool *pool;
    GHashTable *jobs; /* those under way */
    GString *lost;    /* claims to give up, as a SQL array */
    struct room room;
    struct search search;
    struct health *health;
    int64_t poll_ms, renew_ms, stop_ms; /* deadlines */
    bool confirming_idle;
};

static bool load(struct dispatcher *self, struct db *db, struct error *err)
{
    const struct config *config = self->config;
    struct tables *tables = &self->tables;
    if (!tables->inbox && !(tables->inbox = inbox_load(db, config, err)))
        return false;
    if (config->relay.sink == SINK_HANDLERS && !tables->outbox &&
        !(tables->outbox = outbox_load(db, config, err)))
        return false;
    if (!(self->routes = routes_load(db, tables->inbox, err)) ||
        !(self->pool = pool_open(tables, self->routes, err)))
        return false;
    self->room = (struct room){pool_worker_count(self->pool), REMOTE_BYTES};
    self->search = (struct search){tables->inbox, self->routes};
    log_info("handling the events in %s", tables->inbox->name);
    return true;
}

static void collect(struct dispatcher *self)
{
    for (struct job *job; (job = pool_collect(self->pool));) {
        if (job->lost) {
            sql_array_add(self->lost, slice_of(job->claim));
            self->renew_ms = 0;
        }
        job_item(job, 0)->route->running -= job->remote;
        self->room.workers += !job->remote;
        self->room.bytes += (int64_t)job->bytes;
        plan_learn(job);
        search_job_over(&self->search, job);
        g_hash_table_remove(self->jobs, job);
    }
}

static bool take_notifications(struct dispatcher *self, struct db *db, struct error *err)
{
    if (!db_check(db, err))
        return false;
    for (PGnotify *note; (note = PQnotifies(db->conn)); PQfreemem(note)) {
        if (!*note->extra)
            search_restart(&self->search);
        else if (strcmp(note->extra, self->tables.inbox->name) == 0)
            search_wake(&self->search);
    }
    return true;
}

static bool renew(struct dispatcher *self, struct db *db, struct error *err)
{
    bool released = false;
    if (clock_ms() < self->renew_ms)
        return true;
    if (!claim_renew(db, self->tables.inbox, self->jobs, self->lost, &released, err))
        return false;
    g_string_assign(self->lost, "{}");
    self->renew_ms = clock_ms() + MIN(self->config->inbox.lease_ms / 4, 10000);
    if (released)
        search_restart(&self->search);
    return true;
}

/* When the search's next step can be taken. */
static int64_t step_due_ms(const struct dispatcher *self)
{
    bool has_room = self->room.workers > 0;
    for (const struct route *route = self->routes->all; route->handler; route++)
        has_room |= route->running < route->concurrency && self->room.bytes > 0;
    return has_room && !self->stop_ms ? search_due_ms(&self->search) : INT64_MAX;
}

static bool dispatch(struct dispatcher *self, struct db *db, struct error *err)
{
    if (clock_ms() >= self->poll_ms) {
        self->poll_ms = clock_ms() + self->config->inbox.poll_interval_ms;
        if (!self->confirming_idle)
            search_poll(&self->search);
        /* A walk that takes longer than poll_interval would otherwise never be known to be over. */
        else if (!self->search.in_lap)
            search_restart(&self->search);
    }
    if (clock_ms() < step_due_ms(self))
        return true;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    if (!search_step(&self->search, db, self->room, jobs, err))
        return false;
    for (guint i = 0; i < jobs->len; i++) {
        struct job *job = jobs->pdata[i];
        self->room.workers -= !job->remote;
        self->room.bytes -= (int64_t)job->bytes;
        self->confirming_idle = false;
        g_hash_table_add(self->jobs, job);
        pool_submit(self->pool, job);
    }
    return true;
}

static bool is_over(struct dispatcher *self)
{
    bool busy = g_hash_table_size(self->jobs) > 0;
    if (stop_requested()) {
        if (!self->stop_ms)
            self->stop_ms = clock_ms() + self->config->relay.stop_timeout_ms;
        return !busy || clock_ms() >= self->stop_ms;
    }
    if (busy || !self->options->until_idle)
        return false;
    if (self->confirming_idle)
        return search_is_idle(&self->search);
    /* Only a search from the very start, begun after the wish to end, proves it. */
    self->confirming_idle = true;
    search_restart(&self->search);
    return false;
}

static void wait_for_news(const struct dispatcher *self, const struct db *db)
{
    int64_t until_ms = MIN(MIN(self->poll_ms, self->renew_ms), step_due_ms(self));
    if (self->stop_ms)
        until_ms = MIN(until_ms, self->stop_ms);
    struct pollfd watched[] = {
        {PQsocket(db->conn), POLLIN, 0},
        {pool_fd(self->pool), POLLIN, 0},
        {self->stop_ms ? -1 : stop_fd(), POLLIN, 0},
    };
    int64_t wait_ms = until_ms - clock_ms();
    poll(watched, G_N_ELEMENTS(watched), (int)CLAMP(wait_ms, 0, IDLE_CHECK_MS));
}

static bool keep_waiting(void *context)
{
    struct dispatcher *self = context;
    health_beat(self->health);
    if (stop_requested() && !self->stop_ms)
        self->stop_ms = clock_ms() + self->config->relay.stop_timeout_ms;
    return !self->stop_ms || clock_ms() < self->stop_ms;
}

static bool session(void *context, struct health *health, struct error *err)
{
    struct dispatcher *self = context;
    GUARD(db_close) struct db *db = db_open(self->config, DB_DIRECT, err);
    if (!db || (!self->pool && !load(self, db, err)) || !db_exec(db, err, "LISTEN " INBOX_CHANNEL))
        return false;
    self->health = health;
    self->poll_ms = self->renew_ms = 0;
    search_restart(&self->search);
    db->keep_waiting = keep_waiting;
    db->context = self;
    for (;;) {
        health_beat(health);
        collect(self);
        if (!pool_check(self->pool, err) || !take_notifications(self, db, err) ||
            !renew(self, db, err) || !dispatch(self, db, err) || !take_notifications(self, db, err))
            return false;
        health_up(health);
        if (is_over(self))
            return true;
        wait_for_news(self, db);
    }
}

bool processor_check(const struct config *config, struct error *err)
{
    if (config->handlers->len > 0)
        return sender_check(config, err);
    error_set(err, ERROR_CONFIG, "there is no [handler NAME] section to process events with");
    if (config->relay.sink == SINK_HANDLERS)
        return FAIL_HINT(err, "add one, or remove relay.sink = handlers");
    return FAIL_HINT(err, "add one, or only store events with `walpost inbox --only consume`");
}

bool processor_run(const struct config *config, void *options, struct error *err)
{
    if (!processor_check(config, err))
        return false;
    struct dispatcher self = {
        .config = config,
        .options = options,
        .jobs = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)job_free, NULL),
        .lost = g_string_new("{}"),
    };
    bool ok = supervise("processor", session, &self, err);
    g_clear_pointer(&self.pool, pool_close);
    g_hash_table_unref(self.jobs);
    g_string_free(self.lost, TRUE);
    g_clear_pointer(&self.routes, routes_free);
    g_clear_pointer(&self.tables.outbox, outbox_free);
    g_clear_pointer(&self.tables.inbox, inbox_free);
    return ok;
}
