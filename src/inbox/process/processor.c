/* The dispatcher: the one thread of a process that claims rows. It hands them to the pool. */
#include "inbox/process/processor.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"
#include "base/supervisor.h"
#include "base/text.h"
#include "db/sql.h"
#include "inbox/process/batch.h"
#include "inbox/process/look.h"
#include "inbox/process/plan.h"
#include "inbox/process/pool.h"

#include <poll.h>

enum {
    REMOTE_BYTES = 8 * 1024 * 1024,
    LONGEST_RENEWAL_GAP_MS = 10000,
    TOTALS_GAP_MS = 2000,
    /* Nothing wakes the dispatcher when until_idle is set, so it looks this often, and less so at
     * rest. */
    LONGEST_WAIT_MS = 200,
    LONGEST_WAIT_AT_REST_MS = 2000,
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
    unsigned steps;
    int64_t poll_ms, register_ms, totals_ms, stop_ms; /* deadlines */
    int64_t opens_ms;                                 /* when a route that is waiting can go on */
    int64_t renewed_ms, worked_ms;                    /* when it last did those things */
    bool is_outdated;                                 /* the routes need a refresh */
    bool takes_outcomes;                              /* a job for them is under way */
    bool confirming_idle;
};

static bool load(struct dispatcher *self, struct db *db, struct error *err)
{
    const struct config *config = self->config;
    struct tables *tables = &self->tables;
    if (!tables->inbox && !(tables->inbox = inbox_load(db, config, err)))
        return false;
    if (tables->inbox->relay_slot && !tables->outbox &&
        !(tables->outbox = outbox_marks_open(db, config, err)))
        return false;
    if (!self->routes &&
        !(self->routes = routes_load(db, tables->inbox, &self->options->died, err)))
        return false;
    if (!inbox_warn_of_faults(db, tables->inbox, err) ||
        !registry_add(db, tables->inbox, true, err) ||
        !(self->pool = pool_open(tables, self->routes, err)))
        return false;
    int workers = pool_worker_count(self->pool);
    self->room = (struct room){workers, retry_share(workers), REMOTE_BYTES};
    self->search = (struct search){config->inbox.poll_interval_ms};
    self->worked_ms = clock_ms();
    log_info("handling the events in %s", tables->inbox->name);
    return true;
}

/* `sign` is -1 when the job starts, and 1 when it is over. */
static void change_room(struct room *room, const struct job *job, int sign)
{
    room->bytes += sign * (int64_t)job->bytes;
    if (job->kind == JOB_REMOTE)
        return;
    room->workers += sign;
    room->retry_workers += sign * job->has_retries;
}

static void submit(struct dispatcher *self, struct job *job)
{
    change_room(&self->room, job, -1);
    self->confirming_idle = false;
    self->takes_outcomes |= job->kind == JOB_OUTCOMES;
    g_hash_table_add(self->jobs, job);
    pool_submit(self->pool, job);
}

static bool heed_receiver(struct dispatcher *self, struct db *db, const struct job *job,
                          struct error *err)
{
    const struct item *item = job_item(job, 0);
    struct throttle *throttle = &item->route->throttle;
    const char *name = item->route->handler->name;
    int64_t now_ms = clock_ms();
    enum throttle_news news = throttle_note(throttle, &job->delivery.verdict, item->lane, now_ms);
    self->opens_ms = MIN(self->opens_ms, route_opens_ms(item->route, now_ms));
    if (news == THROTTLE_DOWN)
        log_warning("the receiver of handler \"%s\" is down, so one event at a time will try it",
                    name);
    if (news == THROTTLE_BACK)
        log_info("the receiver of handler \"%s\" is back", name);
    if (news != THROTTLE_BUSY)
        return true;
    int64_t rest_ms = throttle->held_until_ms - now_ms;
    log_warning("handler \"%s\" rests for %s, as its receiver asks", name,
                duration_text(rest_ms).text);
    return registry_hold(db, self->tables.inbox, name, rest_ms, err);
}

/* Busy workers always have further outcomes, and if those are only counted, there is no hurry. */
static bool can_wait_for_poll(const struct dispatcher *self, const struct job *job)
{
    return job->took_all && !self->tables.outbox && !self->routes->any_sql &&
           !self->routes->any_remote;
}

static bool collect(struct dispatcher *self, struct db *db, struct error *err)
{
    bool ok = true;
    for (struct job *job; ok && (job = pool_collect(self->pool));) {
        if (job->lost) {
            sql_array_add(self->lost, slice_of(job->claim));
            self->renewed_ms = 0;
        }
        self->takes_outcomes &= job->kind != JOB_OUTCOMES;
        self->worked_ms = clock_ms();
        change_room(&self->room, job, 1);
        plan_job_over(job);
        if (!can_wait_for_poll(self, job))
            search_lanes_freed(&self->search,
                               job->items->len > 0 ? job_item(job, 0)->sequence : INT64_MAX);
        if (job->kind == JOB_REMOTE)
            ok = heed_receiver(self, db, job, err);
        g_hash_table_remove(self->jobs, job);
    }
    return ok;
}

static bool take_notifications(struct dispatcher *self, struct db *db, struct error *err)
{
    if (!db_check(db, err))
        return false;
    for (PGnotify *note; (note = PQnotifies(db->conn)); PQfreemem(note)) {
        if (!*note->extra) {
            search_restart(&self->search);
            self->is_outdated = true;
            self->renewed_ms = 0; /* which numbers old rows that someone has made pending */
        } else if (strcmp(note->extra, self->tables.inbox->name) == 0) {
            search_wake(&self->search);
        }
    }
    return true;
}

static int64_t renewal_due_ms(const struct dispatcher *self)
{
    if (self->renewed_ms == 0)
        return 0;
    bool any_claim = g_hash_table_size(self->jobs) > 0 || self->search.any_claim;
    return self->renewed_ms +
           MIN(any_claim ? self->config->inbox.lease_ms / 4 : INT64_MAX, LONGEST_RENEWAL_GAP_MS);
}

static bool renew(struct dispatcher *self, struct db *db, struct error *err)
{
    if (clock_ms() < renewal_due_ms(self))
        return true;
    bool released = false;
    if (!claim_renew(db, self->tables.inbox, self->jobs, self->lost, &released, err))
        return false;
    g_string_assign(self->lost, "{}");
    self->renewed_ms = clock_ms();
    if (released)
        search_restart(&self->search);
    return true;
}

/* Tells the other processes that this one is alive, and learns of their changes, which they
 * announce with a NOTIFY. */
static bool keep_in_touch(struct dispatcher *self, struct db *db, struct error *err)
{
    if (clock_ms() >= self->register_ms) {
        if (!registry_add(db, self->tables.inbox, false, err))
            return false;
        self->register_ms = clock_ms() + MIN(self->config->inbox.remember_handlers_ms / 4, 30000);
        self->is_outdated = true;
    }
    if (clock_ms() >= self->totals_ms) {
        if (!routes_save_totals(self->routes, db, self->tables.inbox, err))
            return false;
        self->totals_ms = clock_ms() + TOTALS_GAP_MS;
    }
    if (!self->is_outdated)
        return true;
    bool changed = false;
    if (!routes_refresh(self->routes, db, self->tables.inbox, &changed, err))
        return false;
    self->is_outdated = false;
    if (changed)
        self->opens_ms = 0;
    return true;
}

/* When the search's next step can be taken. */
static int64_t step_due_ms(const struct dispatcher *self)
{
    bool has_room = false;
    for (size_t i = 0; i < self->routes->count; i++)
        has_room |= routes_room(&self->routes->all[i], self->room, false, clock_ms()) > 0;
    return has_room && !self->stop_ms ? search_due_ms(&self->search) : INT64_MAX;
}

static void find_next_opening(struct dispatcher *self, int64_t now_ms)
{
    self->opens_ms = INT64_MAX;
    for (const struct route *route = self->routes->all; route->handler; route++)
        self->opens_ms = MIN(self->opens_ms, route_opens_ms(route, now_ms));
}

static bool dispatch(struct dispatcher *self, struct db *db, struct error *err)
{
    int64_t now_ms = clock_ms();
    if (now_ms >= self->poll_ms) {
        self->poll_ms = now_ms + self->config->inbox.poll_interval_ms;
        if (!self->confirming_idle)
            search_poll(&self->search, now_ms);
        /* A walk that takes longer than poll_interval would otherwise never be known to be over. */
        else if (!self->search.is_walking)
            search_restart(&self->search);
    }
    if (now_ms >= self->opens_ms) {
        search_restart(&self->search);
        find_next_opening(self, now_ms);
    }
    if (now_ms < step_due_ms(self))
        return true;

    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    struct claiming claiming = {db,     self->tables.inbox,    self->routes, self->room,
                                now_ms, .turn = self->steps++, .jobs = jobs};
    bool ok = look_for_work(&self->search, &claiming, err);
    for (guint i = 0; i < jobs->len; i++)
        submit(self, jobs->pdata[i]);
    if (claiming.first_outcome && !self->takes_outcomes) {
        struct job *job = job_new(JOB_OUTCOMES);
        job->first_outcome = claiming.first_outcome;
        submit(self, job);
    }
    self->is_outdated |= claiming.is_outdated;
    find_next_opening(self, now_ms);
    return ok;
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
    if (self->confirming_idle) {
        bool opens_soon = self->opens_ms <= clock_ms() + self->config->inbox.poll_interval_ms;
        return search_is_idle(&self->search) && !opens_soon && !self->is_outdated;
    }
    /* Only a search from the very start, begun after the wish to end, proves it. */
    self->confirming_idle = true;
    search_restart(&self->search);
    return false;
}

static void wait_for_news(const struct dispatcher *self, const struct db *db)
{
    bool is_at_rest =
        g_hash_table_size(self->jobs) == 0 && clock_ms() - self->worked_ms > REST_AFTER_MS;
    if (is_at_rest)
        pool_rest(self->pool);
    const int64_t deadlines[] = {self->poll_ms,     self->register_ms,
                                 self->opens_ms,    renewal_due_ms(self),
                                 step_due_ms(self), self->stop_ms ? self->stop_ms : INT64_MAX};
    int64_t wait_ms = is_at_rest ? LONGEST_WAIT_AT_REST_MS : LONGEST_WAIT_MS;
    for (size_t i = 0; i < G_N_ELEMENTS(deadlines); i++)
        wait_ms = MIN(wait_ms, deadlines[i] - clock_ms());
    struct pollfd watched[] = {
        {PQsocket(db->conn), POLLIN, 0},
        {pool_fd(self->pool), POLLIN, 0},
        {self->stop_ms ? -1 : stop_fd(), POLLIN, 0},
    };
    poll(watched, G_N_ELEMENTS(watched), self->is_outdated ? 0 : (int)MAX(wait_ms, 0));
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
    self->poll_ms = self->renewed_ms = self->register_ms = 0;
    search_restart(&self->search);
    db->keep_waiting = keep_waiting;
    db->context = self;
    for (;;) {
        health_beat(health);
        if (!collect(self, db, err) || !pool_check(self->pool, err) ||
            !take_notifications(self, db, err) || !renew(self, db, err) ||
            !keep_in_touch(self, db, err) || !dispatch(self, db, err) ||
            !take_notifications(self, db, err))
            return false;
        health_up(health);
        if (is_over(self))
            return routes_save_totals(self->routes, db, self->tables.inbox, err);
        wait_for_news(self, db);
    }
}

bool processor_check(const struct config *config, struct error *err)
{
    if (config->handlers->len > 0)
        return sender_check(config, err);
    error_set(err, ERROR_CONFIG, "there is no [handler NAME] section to process events with");
    if (sink_kind_of(config)->runs_handlers)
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
    g_clear_pointer(&self.tables.outbox, outbox_marks_close);
    g_clear_pointer(&self.tables.inbox, inbox_free);
    return ok;
}
