#include "relay/keeper.h"

#include "base/clock.h"
#include "base/stop.h"
#include "relay/preflight.h"
#include "relay/stragglers.h"
#include "relay/trail.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    ROUND_MS = 1000,
    FOLLOW_MS = 10000,
};

struct keeper {
    struct site *site;
    int stream_fd; /* a duplicate, since libpq closes its own when the connection fails */
    pthread_t thread;
    int quit_fd;
    atomic_bool quitting, hurried, failed;
    struct error failure;
    int64_t follow_due_ms;
    struct stragglers stragglers;
    char last_warning[sizeof((struct error){0}).text];
};

static bool still_wanted(void *pointer)
{
    const struct keeper *keeper = pointer;
    return !keeper->hurried && !(keeper->quitting && stop_requested());
}

static bool do_chores(struct keeper *keeper, struct error *err)
{
    const struct site *site = keeper->site;
    int64_t window_ms = site->config->replay.window_ms;
    bool due = clock_ms() >= keeper->follow_due_ms;
    if (!due && window_ms > 0 && !trail_is_heavy(site->db, site->config, &site->names, &due, err))
        return false;
    if (due) {
        keeper->follow_due_ms =
            clock_ms() + (window_ms ? MIN(window_ms / 10, FOLLOW_MS) : FOLLOW_MS);
        if (!trail_follow(site->db, site->config, &site->names, err))
            return false;
    }
    return stragglers_watch(&keeper->stragglers, site, err);
}

static void *run(void *pointer)
{
    struct keeper *keeper = pointer;
    struct db *db = keeper->site->db;
    do {
        struct error trouble;
        bool done = do_chores(keeper, &trouble);
        if (!preflight_asynchronous(db, &keeper->failure)) {
            keeper->failed = true;
            if (!keeper->quitting)
                shutdown(keeper->stream_fd, SHUT_RDWR);
            break;
        }
        /* A chore that fails on a working connection is no reason to stop publishing. */
        if (!done && strcmp(trouble.text, keeper->last_warning) != 0) {
            g_strlcpy(keeper->last_warning, trouble.text, sizeof keeper->last_warning);
            log_failure(LOG_WARNING, &trouble);
        }
        struct pollfd watched[] = {{keeper->quit_fd, POLLIN}, {PQsocket(db->conn), POLLIN}};
        poll(watched, G_N_ELEMENTS(watched), ROUND_MS);
    } while (!keeper->quitting);
    return NULL;
}

struct keeper *keeper_start(struct site *site)
{
    struct keeper *keeper = g_new0(struct keeper, 1);
    keeper->site = site;
    keeper->stream_fd = dup(PQsocket(site->replication->conn));
    keeper->quit_fd = eventfd(0, EFD_CLOEXEC);
    site->db->keep_waiting = still_wanted;
    site->db->context = keeper;
    if (pthread_create(&keeper->thread, NULL, run, keeper) != 0)
        g_error("could not start a thread");
    return keeper;
}

bool keeper_check(struct keeper *keeper, struct error *err)
{
    if (!keeper->failed)
        return true;
    *err = keeper->failure;
    return false;
}

void keeper_stop(struct keeper *keeper, bool patiently)
{
    keeper->quitting = true;
    keeper->hurried = !patiently;
    eventfd_write(keeper->quit_fd, 1);
    pthread_join(keeper->thread, NULL);
    keeper->site->db->keep_waiting = db_until_stop;
    stragglers_clear(&keeper->stragglers);
    close(keeper->stream_fd);
    close(keeper->quit_fd);
    g_free(keeper);
}
