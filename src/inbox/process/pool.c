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
    struct batch_turns turns;
    GPtrArray *workers;
    int most_sql_workers, sql_workers; /* how many there may be, and how many have started */
    int sql_jobs;                      /* submitted to them, and not yet collected */
    bool has_recorder;
    _Atomic int64_t give_up_ms; /* 0 unless the workers are to end */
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
    if (job->kind == JOB_OUTCOMES) {
        bool ok = db_begin(db, err) && settle_outcomes(db, pool->tables, pool->routes, job, err);
        hand_back(pool, job);
        return ok;
    }
    enum batch_end end = batch_run(db, pool->tables, pool->routes, &pool->turns, job, err);
    if (end == BATCH_NOT_STARTED)
        g_async_queue_push_front(worker->queue, job);
    else
        hand_back(pool, job);
    return end == BATCH_OVER;
}

static bool record(struct db *db, const struct pool *pool, const GPtrArray *jobs, struct error *err)
{
    g_autofree bool *held = g_new(bool, jobs->len);
    if (!db_begin(db, err) || !settle_release(db, (struct job **)jobs->pdata, jobs->len, held, err))
        return false;
    g_autoptr(GPtrArray) ours = g_ptr_array_new();
    for (guint i = 0; i < jobs->len; i++) {
        if (held[i])
            g_ptr_array_add(ours, jobs->pdata[i]);
    }
    if (!db_use_application_path(db, err) ||
        !settle_record(db, pool->tables, (struct job **)ours->pdata, ours->len, err) ||
        !db_commit(db, err))
        return false;
    for (guint i = 0; i < ours->len; i++)
        settle_report(pool->routes, ours->pdata[i]);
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
    bool ok = record(db, worker->pool, jobs, err);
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
    job_judge_delivery(job);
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

    g_mutex_init(&pool->turns.mutex);
    /* Even with no SQL handler, one is needed for the events that no handler takes. */
    pool->most_sql_workers = routes->any_sql ? (int)routes->config->inbox.workers : 1;
    return g_steal_pointer(&pool);
}

static void drop_end_marks(GAsyncQueue *queue)
{
    while (g_async_queue_remove(queue, &end_mark))
        continue;
}

void pool_rest(struct pool *pool)
{
    pool->give_up_ms = clock_ms() + CLOSING_MS;
    for (guint i = 0; i < pool->workers->len; i++)
        g_async_queue_push(((struct worker *)pool->workers->pdata[i])->queue, &end_mark);
    for (guint i = 0; i < pool->workers->len; i++) {
        struct worker *worker = pool->workers->pdata[i];
        g_thread_join(worker->thread);
        g_free(worker->name);
        g_free(worker);
    }
    /* A worker that had no connection has ended without taking its mark. */
    drop_end_marks(pool->batches);
    drop_end_marks(pool->delivered);
    g_ptr_array_set_size(pool->workers, 0);
    pool->sql_workers = 0;
    pool->has_recorder = false;
    pool->give_up_ms = 0;
}

void pool_close(struct pool *pool)
{
    if (pool->sender)
        sender_close(pool->sender);
    pool_rest(pool);
    g_mutex_clear(&pool->turns.mutex);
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
    return pool->most_sql_workers;
}

void pool_submit(struct pool *pool, struct job *job)
{
    if (job->kind == JOB_REMOTE) {
        if (!pool->has_recorder)
            start_worker(pool, (struct worker){.name = g_strdup("recorder"),
                                               .queue = pool->delivered,
                                               .work = record_deliveries});
        pool->has_recorder = true;
        sender_send(pool->sender, &job->delivery);
        return;
    }
    pool->sql_jobs++;
    if (pool->sql_workers < MIN(pool->sql_jobs, pool->most_sql_workers))
        start_worker(pool,
                     (struct worker){.name = g_strdup_printf("worker %d", ++pool->sql_workers),
                                     .queue = pool->batches,
                                     .work = run_batch});
    g_async_queue_push(pool->batches, job);
}

struct job *pool_collect(struct pool *pool)
{
    struct job *job = g_async_queue_try_pop(pool->over);
    if (!job) {
        eventfd_t count = 0;
        eventfd_read(pool->fd, &count);
        job = g_async_queue_try_pop(pool->over);
    }
    if (job && job->kind != JOB_REMOTE)
        pool->sql_jobs--;
    return job;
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
