#include "pipeline/settler.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/health.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const struct backoff retries = {.first_ms = 2, .most_ms = 200};

enum {
    PATIENCE_MS = 5000
};

struct settler {
    struct ledger ledger;
    pthread_t thread;
    sem_t work;
    int fd;
    atomic_bool finished, quitting;
    struct source *source;
    const struct batch *batch;
    bool ok;
    struct error failure;
};

static bool still_wanted(void *pointer)
{
    return !((struct settler *)pointer)->quitting;
}

/* Restarting the session would not free a lock, and would publish the batch again. */
static bool settle_patiently(struct settler *settler)
{
    struct error *err = &settler->failure;
    struct health *waiting = NULL;
    bool ok = false;
    for (int64_t tries = 1, started_ms = clock_ms(); !settler->quitting; tries++) {
        ok = ledger_settle(&settler->ledger, settler->source, settler->batch, err);
        if (ok || (strcmp(err->sqlstate, "55P03") != 0 && !g_str_has_prefix(err->sqlstate, "40")))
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
    struct settler *settler = pointer;
    for (;;) {
        if (sem_wait(&settler->work) != 0)
            continue;
        if (settler->quitting)
            return NULL;
        settler->ok = settle_patiently(settler);
        settler->finished = true;
        eventfd_write(settler->fd, 1);
    }
}

struct settler *settler_new(struct ledger ledger)
{
    struct settler *settler = g_new0(struct settler, 1);
    settler->ledger = ledger;
    ledger.db->keep_waiting = still_wanted;
    ledger.db->context = settler;
    settler->fd = eventfd(0, EFD_CLOEXEC);
    sem_init(&settler->work, 0, 0);
    if (pthread_create(&settler->thread, NULL, run, settler) != 0)
        g_error("could not start a thread");
    return settler;
}

void settler_free(struct settler *settler)
{
    settler->quitting = true;
    sem_post(&settler->work);
    pthread_join(settler->thread, NULL);
    settler->ledger.db->keep_waiting = NULL;
    sem_destroy(&settler->work);
    close(settler->fd);
    g_free(settler);
}

void settler_start(struct settler *settler, struct source *source, const struct batch *batch)
{
    settler->source = source;
    settler->batch = batch;
    sem_post(&settler->work);
}

int settler_fd(const struct settler *settler)
{
    return settler->fd;
}

bool settler_finished(struct settler *settler, const struct error **failure)
{
    if (!atomic_exchange(&settler->finished, false))
        return false;
    eventfd_read(settler->fd, &(eventfd_t){0});
    *failure = settler->ok ? NULL : &settler->failure;
    return true;
}
