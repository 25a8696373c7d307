#include "relay/watchdog.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/thread.h"
#include "relay/passed_rows.h"
#include "relay/preflight.h"
#include "relay/replay_slot.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    ROUND_MS = 1000,
    FOLLOW_MS = 10000,
};

struct watchdog {
    struct session *session;
    int stream_fd; /* a duplicate, since libpq closes its own when the connection fails */
    GThread *thread;
    int quit_fd;
    atomic_bool quitting, hurried, failed;
    struct error failure;
    int64_t follow_due_ms;
    struct passed_rows passed_rows;
    char last_warning[sizeof((struct error){0}).text];
};

static bool still_wanted(void *pointer)
{
    const struct watchdog *watchdog = pointer;
    return !watchdog->hurried && !(watchdog->quitting && stop_requested());
}

static bool do_chores(struct watchdog *watchdog, struct error *err)
{
    const struct session *session = watchdog->session;
    int64_t window_ms = session->config->replay.window_ms;
    bool due = clock_ms() >= watchdog->follow_due_ms;
    if (!due && window_ms > 0 &&
        !replay_slot_is_heavy(session->db, session->config, &session->names, &due, err))
        return false;
    if (due) {
        watchdog->follow_due_ms =
            clock_ms() + (window_ms ? MIN(window_ms / 10, FOLLOW_MS) : FOLLOW_MS);
        if (!replay_slot_follow(session->db, session->config, &session->names, err))
            return false;
    }
    return passed_rows_watch(&watchdog->passed_rows, session, err);
}

static void *run(void *pointer)
{
    struct watchdog *watchdog = pointer;
    struct db *db = watchdog->session->db;
    do {
        struct error trouble;
        bool done = do_chores(watchdog, &trouble);
        if (!preflight_asynchronous(db, &watchdog->failure)) {
            watchdog->failed = true;
            if (!watchdog->quitting)
                shutdown(watchdog->stream_fd, SHUT_RDWR);
            break;
        }
        /* A chore that fails on a working connection is no reason to stop publishing. */
        if (!done && strcmp(trouble.text, watchdog->last_warning) != 0) {
            g_strlcpy(watchdog->last_warning, trouble.text, sizeof watchdog->last_warning);
            log_failure(LOG_WARNING, &trouble);
        }
        struct pollfd watched[] = {{watchdog->quit_fd, POLLIN}, {PQsocket(db->conn), POLLIN}};
        poll(watched, G_N_ELEMENTS(watched), ROUND_MS);
    } while (!watchdog->quitting);
    return NULL;
}

struct watchdog *watchdog_start(struct session *session)
{
    struct watchdog *watchdog = g_new0(struct watchdog, 1);
    watchdog->session = session;
    watchdog->stream_fd = dup(PQsocket(session->replication->conn));
    watchdog->quit_fd = eventfd(0, EFD_CLOEXEC);
    session->db->keep_waiting = still_wanted;
    session->db->context = watchdog;
    watchdog->thread = thread_start("watchdog", run, watchdog);
    return watchdog;
}

bool watchdog_check(struct watchdog *watchdog, struct error *err)
{
    if (!watchdog->failed)
        return true;
    *err = watchdog->failure;
    return false;
}

void watchdog_stop(struct watchdog *watchdog, bool patiently)
{
    watchdog->quitting = true;
    watchdog->hurried = !patiently;
    eventfd_write(watchdog->quit_fd, 1);
    g_thread_join(watchdog->thread);
    watchdog->session->db->keep_waiting = db_until_stop;
    passed_rows_clear(&watchdog->passed_rows);
    close(watchdog->stream_fd);
    close(watchdog->quit_fd);
    g_free(watchdog);
}
