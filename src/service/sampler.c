#include "service/sampler.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "base/stop.h"
#include "cleanup/halves.h"
#include "ops/status.h"

#include <math.h>

/* Reading the gauges of many tables is slow, so wait at least 20 times its duration before the next
 * reading, but not so long that they count as stale. */
enum {
    PAUSE_FACTOR = 20,
    LONGEST_PAUSE_MS = 120000,
};

static void set(const char *name, const char *help, double value)
{
    metric_set(metric_get(METRIC_GAUGE, name, help, NULL), value);
}

static double value_of(struct row_count rows)
{
    return rows.known ? (double)rows.count : NAN;
}

static void set_dead(const char *table, struct row_count dead)
{
    metric_set(metric_get(METRIC_GAUGE, "walpost_dead_letters",
                          "Events that wait for `walpost dead retry` or `discard`.", "table", table,
                          NULL),
               value_of(dead));
}

static bool sample_relay(struct db *db, const struct config *config, struct outboxes **outboxes,
                         struct error *err)
{
    struct relay_status relay;
    if (!status_sample_relay(db, config, outboxes, &relay, err))
        return false;
    set("walpost_slot_active", "1 while some relay holds the slot.", relay.state.slot.holder != 0);
    set("walpost_lag_bytes", "WAL that the relay has yet to settle.", (double)relay.lag_bytes);
    set("walpost_lag_seconds", "Time since the last moment up to which all is settled.",
        (double)relay.lag_ms / 1000);
    set("walpost_wal_retained_bytes", "WAL that the slot and the replay slot keep on disk.",
        (double)relay.retained_bytes);
    set("walpost_wal_room_bytes", "WAL that can be written before the slot is lost.",
        relay.room_bytes < 0 ? INFINITY : (double)relay.room_bytes);
    set("walpost_replay_reach_seconds", "How far back `replay --from` reaches.",
        (double)MAX(relay.replay_ms, 0) / 1000);
    set("walpost_outbox_pending", "Pending outbox rows; NaN where they cannot be counted quickly.",
        value_of(relay.pending));
    set_dead("outbox", relay.dead);
    return true;
}

static bool sample_inbox(struct db *db, const struct config *config, struct error *err)
{
    struct inbox_status inbox;
    if (!status_of_inbox(db, config, &inbox, err))
        return false;
    if (inbox.locked || inbox.hidden) {
        *err = inbox.trouble;
        return false;
    }
    set("walpost_inbox_backlog", "Inbox rows that are neither processed nor dead.",
        value_of(inbox.backlog));
    set("walpost_inbox_retrying", "Inbox rows that wait for another attempt.",
        value_of(inbox.retrying));
    set("walpost_inbox_skipped", "Inbox rows that no handler matched.", value_of(inbox.skipped));
    set("walpost_inbox_oldest_seconds", "Age of the oldest row of the backlog.",
        (double)inbox.oldest_ms / 1000);
    set_dead("inbox", inbox.dead);
    return true;
}

/* Returns at the first failure, or on a stop. */
static void sample_on(struct db *db, const struct config *config, unsigned halves,
                      struct metric *sampled_at, struct error *err)
{
    db->keep_waiting = db_until_stop;
    GUARD(outboxes_free) struct outboxes *outboxes = NULL;
    for (;;) {
        int64_t started_ms = clock_ms();
        if (halves & HALF_OUTBOX && !sample_relay(db, config, &outboxes, err))
            return;
        if (halves & HALF_INBOX && !sample_inbox(db, config, err))
            return;
        metric_set(sampled_at, (double)g_get_real_time() / G_USEC_PER_SEC);
        int64_t pause_ms = MIN(PAUSE_FACTOR * (clock_ms() - started_ms), LONGEST_PAUSE_MS);
        if (!stop_sleep_ms(MAX(pause_ms, config->http.sample_interval_ms)))
            return;
    }
}

bool sampler_run(const struct config *config, void *halves, struct error *err)
{
    struct metric *sampled_at = metric_get(METRIC_GAUGE, "walpost_sample_timestamp_seconds",
                                           "When the database's gauges were last read.", NULL);
    bool warned = false;
    do {
        GUARD(db_close) struct db *db = db_open(config, DB_POOLED, err);
        if (db)
            sample_on(db, config, *(unsigned *)halves, sampled_at, err);
        if (stop_requested())
            break;
        /* An outage is for the parts that do the work to report. */
        bool is_news = err->kind != ERROR_TRANSIENT && !warned;
        warned |= is_news;
        error_prefix(err, "could not read the gauges");
        log_failure(is_news ? LOG_WARNING : LOG_DEBUG, err);
    } while (stop_sleep_ms(config->http.sample_interval_ms));
    return true;
}
