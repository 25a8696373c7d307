#include "relay/timer.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/health.h"
#include "base/stop.h"
#include "base/thread.h"
#include "db/sql.h"
#include "due/scheduled.h"
#include "due/waiting.h"
#include "relay/due_rows.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    ROUND_MS = 250
};

struct timer {
    const struct session *session;
    GString *outboxes; /* their names, as an array */
    struct db *db;
    struct due_rows *due_rows; /* NULL until a row falls due */
    bool ends_session;         /* the last failure is one that trying again here cannot mend */

    GThread *thread;
    int quit_fd;
    _Atomic int64_t quit_by_ms; /* 0 until it is asked to quit */
    atomic_bool failed;
    struct error failure;
};

static bool is_past_quitting(const struct timer *timer)
{
    return timer->quit_by_ms && clock_ms() >= timer->quit_by_ms;
}

static bool still_wanted(void *timer)
{
    return !is_past_quitting(timer) && !stop_requested();
}

/* Scheduled events go on entering the outbox while the publisher waits for its sink. */
static bool tend(void *pointer, struct error *err)
{
    struct timer *timer = pointer;
    if (is_past_quitting(timer))
        return FAIL(err, ERROR_TRANSIENT, "the session has ended");
    bool more = false;
    struct error later; /* the next round meets it again, and reports it */
    if (still_wanted(timer) && !scheduled_deliver(timer->db, timer->outboxes->str, &more, &later))
        db_rollback(timer->db);
    return true;
}

static bool publish_outbox(struct timer *timer, const struct outbox *outbox, struct error *err)
{
    if (!timer->due_rows)
        timer->due_rows = due_rows_open(timer->session, tend, timer, err);
    if (timer->due_rows && due_rows_publish(timer->due_rows, timer->db, outbox, err))
        return true;
    timer->ends_session =
        err->kind != ERROR_TRANSIENT || (timer->due_rows && due_rows_are_stale(timer->due_rows));
    return false;
}

static bool publish_waiting(struct timer *timer, bool *more, struct error *err)
{
    const struct session *session = timer->session;
    g_autoptr(PGresult) due =
        waiting_find_due(timer->db, session->state.name, timer->outboxes->str, err);
    if (!due)
        return FAIL_PREFIX(err, "could not look for rows that are due");
    *more = PQntuples(due) > 0;
    for (int i = 0; i < PQntuples(due) && !timer->quit_by_ms && !stop_requested(); i++) {
        if (!publish_outbox(timer, outboxes_by_name(session->outboxes, db_text(due, i, 0)), err))
            return false;
    }
    return true;
}

static bool deliver_scheduled(struct timer *timer, bool *more, struct error *err)
{
    return scheduled_deliver(timer->db, timer->outboxes->str, more, err);
}

static bool connect_timer(struct timer *timer, struct error *err)
{
    if (timer->db)
        return true;
    timer->db = db_open(timer->session->config, DB_DIRECT, err);
    if (!timer->db)
        return false;
    timer->db->keep_waiting = still_wanted;
    timer->db->context = timer;
    return true;
}

static void disconnect_timer(struct timer *timer)
{
    g_clear_pointer(&timer->due_rows, due_rows_close);
    g_clear_pointer(&timer->db, db_close);
}

static bool do_round(struct timer *timer, int64_t *wait_ms, struct error *err)
{
    bool more_events = false;
    bool more_rows = false;
    if (!connect_timer(timer, err) || !deliver_scheduled(timer, &more_events, err) ||
        !publish_waiting(timer, &more_rows, err))
        return false;
    *wait_ms = more_events || more_rows ? 0 : ROUND_MS;
    return true;
}

static void *run(void *pointer)
{
    struct timer *timer = pointer;
    struct health *health = health_get("timer");
    int64_t failures = 0;
    while (!timer->quit_by_ms && !stop_requested()) {
        int64_t wait_ms = 0;
        if (do_round(timer, &wait_ms, &timer->failure)) {
            failures = 0;
            health_up(health);
        } else if (timer->ends_session) {
            timer->failed = true;
            break;
        } else if (!timer->quit_by_ms && !stop_requested()) {
            health_down(health, &timer->failure);
            disconnect_timer(timer);
            wait_ms =
                backoff_delay_ms((struct backoff){ROUND_MS, 5000}, ++failures, g_random_double());
        }
        poll(&(struct pollfd){timer->quit_fd, POLLIN}, 1, (int)wait_ms);
    }
    disconnect_timer(timer);
    health_retire(health);
    return NULL;
}

static struct timer *timer_new(const struct session *session)
{
    struct timer *timer = g_new0(struct timer, 1);
    timer->session = session;
    timer->outboxes = g_string_new("{}");
    for (size_t i = 0; i < session->outboxes->count; i++)
        sql_array_add(timer->outboxes, slice_of(session->outboxes->items[i]->name));
    timer->quit_fd = eventfd(0, EFD_CLOEXEC);
    return timer;
}

static void timer_free(struct timer *timer)
{
    disconnect_timer(timer);
    close(timer->quit_fd);
    g_string_free(timer->outboxes, TRUE);
    g_free(timer);
}

struct timer *timer_start(const struct session *session)
{
    struct timer *timer = timer_new(session);
    timer->thread = thread_start("timer", run, timer);
    return timer;
}

bool timer_check(struct timer *timer, struct error *err)
{
    if (!timer->failed)
        return true;
    *err = timer->failure;
    return false;
}

void timer_stop(struct timer *timer, bool patiently)
{
    timer->quit_by_ms =
        clock_ms() + (patiently ? timer->session->config->relay.stop_timeout_ms : 0);
    eventfd_write(timer->quit_fd, 1);
    g_thread_join(timer->thread);
    timer_free(timer);
}

static bool repeat(const struct session *session,
                   bool (*step)(struct timer *timer, bool *more, struct error *err),
                   struct error *err)
{
    struct timer *timer = timer_new(session);
    bool ok = connect_timer(timer, err);
    for (bool more = true; ok && more && !stop_requested();)
        ok = step(timer, &more, err);
    timer_free(timer);
    return ok;
}

bool timer_deliver_scheduled(const struct session *session, struct error *err)
{
    bool is_used = false;
    if (!scheduled_is_used(session->db, session->names.slot, &is_used, err))
        return false;
    return !is_used || repeat(session, deliver_scheduled, err);
}

bool timer_publish_waiting(const struct session *session, struct error *err)
{
    return !session->config->outbox.due_column || repeat(session, publish_waiting, err);
}
