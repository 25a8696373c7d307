#include "relay/watchdog.h"

#include "base/clock.h"
#include "base/stop.h"
#include "base/thread.h"
#include "due/scheduled.h"
#include "due/setup.h"
#include "due/waiting.h"
#include "relay/passed_rows.h"
#include "relay/preflight.h"
#include "relay/replay_slot.h"
#include "relay/timer.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    ROUND_MS = 1000,
    FOLLOW_MS = 10000,
    WEIGH_EVERY_BYTES = 1 << 20,
    MOST_WARNINGS = 16,
};

struct watchdog {
    struct session *session;
    int stream_fd; /* a duplicate, since libpq closes its own when the connection fails */
    GThread *thread;
    int quit_fd;
    atomic_bool quitting, hurried, failed;
    struct error failure;
    int64_t follow_due_ms;
    lsn_t wal_lsn, weighed_lsn; /* the end of the WAL now, and when the replay slot was weighed */
    struct passed_rows passed_rows;
    struct timer *timer;       /* NULL until something needs it */
    bool has_looked_for_timer; /* false at first, and again after a notification */
    GHashTable *warnings;      /* the texts that were logged */
};

static bool still_wanted(void *pointer)
{
    const struct watchdog *watchdog = pointer;
    return !watchdog->hurried && !(watchdog->quitting && stop_requested());
}

/* The one statement of an idle round. It also notices a server that is shutting down. */
static bool check_server(struct watchdog *watchdog, struct error *err)
{
    struct db *db = watchdog->session->db;
    g_autoptr(PGresult) server = db_query(
        db, err, "SELECT pg_current_wal_lsn(), current_setting('synchronous_standby_names') <> ''");
    if (!server)
        return false;
    watchdog->wal_lsn = db_lsn(server, 0, 0);
    return !db_bool(server, 0, 1) || preflight_asynchronous(db, err);
}

static bool move_replay_slot(struct watchdog *watchdog, struct error *err)
{
    const struct session *session = watchdog->session;
    int64_t window_ms = session->config->replay.window_ms;
    bool due = clock_ms() >= watchdog->follow_due_ms;
    if (!due && window_ms > 0 && watchdog->wal_lsn >= watchdog->weighed_lsn + WEIGH_EVERY_BYTES) {
        watchdog->weighed_lsn = watchdog->wal_lsn;
        if (!replay_slot_is_heavy(session->db, session->config, &session->names, &due, err))
            return false;
    }
    if (!due)
        return true;
    watchdog->follow_due_ms = clock_ms() + (window_ms ? MIN(window_ms / 10, FOLLOW_MS) : FOLLOW_MS);
    return replay_slot_follow(session->db, session->config, &session->names, err);
}

/* A transaction can schedule an event before the relay listens, so the relay listens first and then
 * looks. The timer costs nothing more until that first event notifies it. */
static bool start_timer_if_needed(struct watchdog *watchdog, struct error *err)
{
    const struct session *session = watchdog->session;
    struct db *db = session->db;
    const char *slot = session->names.slot;
    bool schedules = false;
    bool waits = session->config->outbox.due_column != NULL;
    if (!db_exec(db, err, "LISTEN " SCHEDULED_CHANNEL) ||
        !due_setup(db, slot, session->outboxes, err) ||
        !scheduled_is_used(db, slot, &schedules, err) ||
        (!waits && !waiting_exists(db, slot, &waits, err)))
        return FAIL_PREFIX(err, "could not set the timer up");
    watchdog->has_looked_for_timer = true;
    if (schedules || waits)
        watchdog->timer = timer_start(session);
    return true;
}

/* A chore that fails on a working connection is no reason to stop publishing. A lost connection is
 * left to the next check_server(), which ends the session with it. */
static void warn_once(struct watchdog *watchdog, const struct error *trouble)
{
    const struct db *db = watchdog->session->db;
    if (db->given_up || PQstatus(db->conn) != CONNECTION_OK)
        return;
    if (g_hash_table_add(watchdog->warnings, g_strdup(trouble->text)))
        log_failure(LOG_WARNING, trouble);
    if (g_hash_table_size(watchdog->warnings) > MOST_WARNINGS)
        g_hash_table_remove_all(watchdog->warnings);
}

static void do_chores(struct watchdog *watchdog)
{
    struct error trouble;
    if (!move_replay_slot(watchdog, &trouble))
        warn_once(watchdog, &trouble);
    if (!passed_rows_watch(&watchdog->passed_rows, watchdog->session, &trouble))
        warn_once(watchdog, &trouble);
}

static bool was_notified(struct db *db)
{
    bool was = false;
    for (PGnotify *notice; (notice = PQnotifies(db->conn)); PQfreemem(notice))
        was = true;
    return was;
}

static void *run(void *pointer)
{
    struct watchdog *watchdog = pointer;
    do {
        struct error trouble;
        if (!watchdog->has_looked_for_timer && !start_timer_if_needed(watchdog, &trouble))
            warn_once(watchdog, &trouble);
        do_chores(watchdog);
        if (!check_server(watchdog, &watchdog->failure) ||
            (watchdog->timer && !timer_check(watchdog->timer, &watchdog->failure))) {
            watchdog->failed = true;
            if (!watchdog->quitting)
                shutdown(watchdog->stream_fd, SHUT_RDWR);
            break;
        }
        if (was_notified(watchdog->session->db) && !watchdog->timer) {
            watchdog->has_looked_for_timer = false;
            continue;
        }
        struct pollfd watched[] = {{watchdog->quit_fd, POLLIN},
                                   {PQsocket(watchdog->session->db->conn), POLLIN}};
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
    watchdog->warnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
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
    if (watchdog->timer)
        timer_stop(watchdog->timer, patiently);
    watchdog->session->db->keep_waiting = db_until_stop;
    passed_rows_clear(&watchdog->passed_rows);
    g_hash_table_unref(watchdog->warnings);
    close(watchdog->stream_fd);
    close(watchdog->quit_fd);
    g_free(watchdog);
}
