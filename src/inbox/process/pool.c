#include "inbox/process/pool.h"

#include "base/clock.h"
#include "base/supervisor.h"
#include "base/thread.h"
#include "inbox/process/batch.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    IDLE_CHECK_US = 1000000,
    CLOSING_MS = 2000, /* for recording the calls that were cut short */
    MAX_RECORDED = 1000,
};

struct worker {
    struct pool *pool;
    char *name;
    GAsyncQueue *queue;
    /* Takes the job that was popped, and hands it back or returns it to the queue. */
    bool (*work)(struct worker *worker, struct db *db, struct job *job, struct error *err);
    struct health *health;
    GThread *thread;
};

struct pool {
    const struct tables *tables;
    const struct routes *routes;
    struct sender *sender;
    GAsyncQueue *batches, *delivered, *over;
    int fd;
    int sql_workers;
    GPtrArray *workers;
    _Atomic int64_t give_up_ms; /* 0 until it closes */
    _Atomic(struct error *) failure;
};

/* Pushed to a queue, it ends one worker. */
static struct job end_mark;

static void hand_back(struct pool *pool, struct job *job)
{
    g_async_queue_push(pool->over, job);
    eventfd_write(pool->fd, 1);
}

static bool run_batch(struct worker *worker, struct db *db, struct job *job, struct error *err)
{
    struct pool *pool = worker->pool;
    if (!db_begin(db, err)) {
        g_async_queue_push_front(worker->queue, job);
        return false;
    }
    bool ok = batch_run(db, pool->tables, pool->routes, job, err);
    hand_back(pool, job);
    return ok;
}

static bool record(struct db *db, const struct tables *tables, const GPtrArray *jobs,
                   struct error *err)
{
    g_autofree bool *held = g_new(bool, jobs->len);
    if (!db_begin(db, err) || !settle_release(db, (struct job **)jobs->pdata, jobs->len, held, err))
        return false;
    g_autoptr(GPtrArray) ours = g_ptr_array_new();
    for (guint i = 0; i < jobs->len; i++) {
        if (held[i])
            g_ptr_array_add(ours, jobs->pdata[i]);
    }
    if (!settle_record(db, tables, (struct job **)ours->pdata, ours->len, err) ||
        !db_commit(db, err))
        return false;
    for (guint i = 0; i < ours->len; i++)
        settle_report(ours->pdata[i]);
    return true;
}

/* Verdicts wait out a database outage in the queue, so that it sends no e-mail twice. */
static bool record_deliveries(struct worker *worker, struct db *db, struct job *job,
                              struct error *err)
{
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    for (; job; job = g_async_queue_try_pop(worker->queue)) {
        if (job == &end_mark || jobs->len == MAX_RECORDED) {
            g_async_queue_push_front(worker->queue, job);
            break;
        }
        g_ptr_array_add(jobs, job);
    }
    bool ok = record(db, worker->pool->tables, jobs, err);
    for (guint i = 0; i < jobs->len; i++) {
        if (ok)
            hand_back(worker->pool, jobs->pdata[i]);
        else
            g_async_queue_push_front(worker->queue, jobs->pdata[i]);
    }
    return ok;
}

static void on_delivered(void *context, struct delivery *delivery)
{
    struct pool *pool = context;
    struct job *job = (struct job *)delivery;
    struct item *item = job_item(job, 0);
    const struct verdict *verdict = &delivery->verdict;
    g_autofree char *why =
        *verdict->why.hint ? g_strdup_printf("%s (hint: %s)", verdict->why.text, verdict->why.hint)
                           : g_strdup(verdict->why.text);
    if (verdict->outcome == OUTCOME_DONE)
        item_decide(item, FATE_DONE, NULL);
    else if (verdict->outcome == OUTCOME_DEAD)
        item_decide(item, FATE_DEAD, why);
    else
        item_fail(item, &pool->routes->config->inbox, why, verdict->retry_after_ms);
    job->cost_us = delivery->duration_us;
    g_async_queue_push(pool->delivered, job);
}

static bool keep_waiting(void *context)
{
    const struct worker *worker = context;
    int64_t give_up_ms = worker->pool->give_up_ms;
    health_beat(worker->health);
    return !give_up_ms || clock_ms() < give_up_ms;
}

static bool serve(struct worker *worker, struct error *err)
{
    GUARD(db_close) struct db *db = db_open(worker->pool->routes->config, DB_POOLED, err);
    if (!db)
        return false;
    db->keep_waiting = keep_waiting;
    db->context = worker;
    health_up(worker->health);
    for (;;) {
        health_beat(worker->health);
        struct job *job = g_async_queue_timeout_pop(worker->queue, IDLE_CHECK_US);
        if (job == &end_mark)
            return true;
        if (!(job ? worker->work(worker, db, job, err) : db_check(db, err)))
            return false;
    }
}

static bool session(void *context, struct health *health, struct error *err)
{
    struct worker *worker = context;
    worker->health = health;
    return serve(worker, err) || worker->pool->give_up_ms;
}

static void *run_worker(void *context)
{
    struct worker *worker = context;
    struct error err;
    if (supervise(worker->name, session, worker, &err))
        return NULL;
    struct error *none = NULL;
    struct error *failure = g_memdup2(&err, sizeof err);
    if (!atomic_compare_exchange_strong(&worker->pool->failure, &none, failure))
        g_free(failure);
    eventfd_write(worker->pool->fd, 1);
    return NULL;
}

static void start_worker(struct pool *pool, struct worker model)
{
    struct worker *worker = g_memdup2(&model, sizeof model);
    worker->pool = pool;
    worker->thread = thread_start(worker->name, run_worker, worker);
    g_ptr_array_add(pool->workers, worker);
}

struct pool *pool_open(const struct tables *tables, const struct routes *routes, struct error *err)
{
    g_autofree struct pool *pool = g_new0(struct pool, 1);
    if (routes->any_remote &&
        !(pool->sender = sender_open(routes->config, on_delivered, pool, err)))
        return NULL;
    pool->tables = tables;
    pool->routes = routes;
    pool->batches = g_async_queue_new();
    pool->delivered = g_async_queue_new();
    pool->over = g_async_queue_new();
    pool->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pool->workers = g_ptr_array_new();

    /* Even with no SQL handler, one is needed for the events that no handler takes. */
    pool->sql_workers = routes->any_sql ? (int)routes->config->inbox.workers : 1;
    for (int i = 1; i <= pool->sql_workers; i++)
        start_worker(pool, (struct worker){.name = g_strdup_printf("worker %d", i),
                                           .queue = pool->batches,
                                           .work = run_batch});
    if (pool->sender)
        start_worker(pool, (struct worker){.name = g_strdup("recorder"),
                                           .queue = pool->delivered,
                                           .work = record_deliveries});
    return g_steal_pointer(&pool);
}

void pool_close(struct pool *pool)
{
    if (pool->sender)
        sender_close(pool->sender);
    pool->give_up_ms = clock_ms() + CLOSING_MS;
    for (guint i = 0; i < pool->workers->len; i++)
        g_async_queue_push(((struct worker *)pool->workers->pdata[i])->queue, &end_mark);
    for (guint i = 0; i < pool->workers->len; i++) {
        struct worker *worker = pool->workers->pdata[i];
        g_thread_join(worker->thread);
        g_free(worker->name);
        g_free(worker);
    }
    g_ptr_array_unref(pool->workers);
    g_async_queue_unref(pool->batches);
    g_async_queue_unref(pool->delivered);
    g_async_queue_unref(pool->over);
    close(pool->fd);
    g_free(pool->failure);
    g_free(pool);
}

int pool_worker_count(const struct pool *pool)
{
    return pool->sql_workers;
}

void pool_submit(struct pool *pool, struct job *job)
{
    if (job->remote)
        sender_send(pool->sender, &job->delivery);
    else
        g_async_queue_push(pool->batches, job);
}

struct job *pool_collect(struct pool *pool)
{
    struct job *job = g_async_queue_try_pop(pool->over);
    if (job)
        return job;
    eventfd_t count = 0;
    eventfd_read(pool->fd, &count);
    return g_async_queue_try_pop(pool->over);
}

int pool_fd(const struct pool *pool)
{
    return pool->fd;
}

bool pool_check(struct pool *pool, struct error *err)
{
    const struct error *failure = pool->failure;
    if (failure)
        *err = *failure;
    return !failure;
}
