#include "publish/checkpointer.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/health.h"
#include "base/thread.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const struct backoff retries = {.first_ms = 2, .most_ms = 200};

enum {
    PATIENCE_MS = 5000
};

struct checkpointer {
    struct checkpoint_target target;
    GThread *thread;
    sem_t work;
    int fd;
    atomic_bool finished, quitting;
    struct source *source;
    const struct checkpoint *batch;
    bool ok, is_stale;
    struct error failure;
};

static bool still_wanted(void *pointer)
{
    return !((struct checkpointer *)pointer)->quitting;
}

/* Restarting the session would not free a lock, and would publish the batch again. */
static bool settle_patiently(struct checkpointer *checkpointer)
{
    struct error *err = &checkpointer->failure;
    struct health *waiting = NULL;
    bool ok = false;
    for (int64_t tries = 1, started_ms = clock_ms(); !checkpointer->quitting; tries++) {
        ok = checkpoint_write(&checkpointer->target, checkpointer->source, checkpointer->batch,
                              &checkpointer->is_stale, err);
        if (ok || !checkpoint_was_blocked(err))
            break;
        if (clock_ms() - started_ms > PATIENCE_MS) {
            if (!*err->hint)
                error_hint(err, "another session holds a lock; see pg_locks and pg_stat_activity");
            waiting = health_get("marking");
            health_down(waiting, err);
        }
        g_usleep((gulong)backoff_delay_ms(retries, tries, 0) * 1000);
    }
    if (waiting && ok)
        health_up(waiting);
    if (waiting)
        health_retire(waiting);
    return ok;
}

static void *run(void *pointer)
{
    struct checkpointer *checkpointer = pointer;
    for (;;) {
        if (sem_wait(&checkpointer->work) != 0)
            continue;
        if (checkpointer->quitting)
            return NULL;
        checkpointer->ok = settle_patiently(checkpointer);
        checkpointer->finished = true;
        eventfd_write(checkpointer->fd, 1);
    }
}

struct checkpointer *checkpointer_new(struct checkpoint_target target)
{
    struct checkpointer *checkpointer = g_new0(struct checkpointer, 1);
    checkpointer->target = target;
    target.db->keep_waiting = still_wanted;
    target.db->context = checkpointer;
    checkpointer->fd = eventfd(0, EFD_CLOEXEC);
    sem_init(&checkpointer->work, 0, 0);
    checkpointer->thread = thread_start("checkpointer", run, checkpointer);
    return checkpointer;
}

void checkpointer_free(struct checkpointer *checkpointer)
{
    checkpointer->quitting = true;
    sem_post(&checkpointer->work);
    g_thread_join(checkpointer->thread);
    checkpointer->target.db->keep_waiting = NULL;
    sem_destroy(&checkpointer->work);
    close(checkpointer->fd);
    g_free(checkpointer);
}

void checkpointer_start(struct checkpointer *checkpointer, struct source *source,
                        const struct checkpoint *batch)
{
    checkpointer->source = source;
    checkpointer->batch = batch;
    sem_post(&checkpointer->work);
}

int checkpointer_fd(const struct checkpointer *checkpointer)
{
    return checkpointer->fd;
}

bool checkpointer_is_stale(const struct checkpointer *checkpointer)
{
    return checkpointer->is_stale;
}

bool checkpointer_finished(struct checkpointer *checkpointer, const struct error **failure)
{
    if (!atomic_exchange(&checkpointer->finished, false))
        return false;
    eventfd_read(checkpointer->fd, &(eventfd_t){0});
    *failure = checkpointer->ok ? NULL : &checkpointer->failure;
    return true;
}
