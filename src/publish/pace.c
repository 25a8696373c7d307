#include "publish/pace.h"

#include <glib.h>

enum {
    BATCH_EVENTS = 5000,
    EVENTS_A_TABLE = 50,
    GATHER_MS = 50,
    MOST_TABLES = 1000,
    /* Recording a position is itself a transaction that moves the position, so without events it
     * is done rarely. */
    IDLE_RECORD_MS = 3000,
    /* It is done still more rarely once nothing but relays writes to the server. `walpost verify`
     * waits a little longer than this for the record to move. */
    QUIET_RECORD_MS = 9000,
    QUIET_BYTES = 64 * 1024,
    /* After the source has failed, settling what is under way saves repeating it. */
    SALVAGE_MS = 1000,
    LOAD_PERIOD_MS = 100,
    /* Up to this many commits a second, each is read as it comes. */
    CALM_COMMITS = 1500,
    COMMITS_A_PAUSE_MS = 600,
    LONGEST_PAUSE_MS = 5,
    PAUSES_A_CHECKPOINT = 40,
};

struct pace pace_for(size_t table_count, size_t buffer_bytes)
{
    return (struct pace){MAX(BATCH_EVENTS, EVENTS_A_TABLE * MIN(table_count, MOST_TABLES)),
                         MIN(GATHER_MS + (int64_t)table_count / 2, IDLE_RECORD_MS), buffer_bytes};
}

/* Each commit wakes every stream of the server. So idle relays all write at the same moments of the
 * wall clock, and wake each other once. */
static int64_t idle_delay_ms(struct pace_turn turn)
{
    bool is_quiet = turn.quiet_ms >= QUIET_RECORD_MS &&
                    turn.ready.position.done_lsn - turn.settled.done_lsn < QUIET_BYTES;
    int64_t period_ms = is_quiet ? QUIET_RECORD_MS : IDLE_RECORD_MS;
    int64_t delay_ms = period_ms - turn.started_wall_ms % period_ms;
    return delay_ms < IDLE_RECORD_MS / 10 ? delay_ms + period_ms : delay_ms;
}

int64_t pace_delay_ms(struct pace pace, struct pace_turn turn)
{
    if (!turn.is_reading || turn.ready.count == pace.batch_events)
        return 0;
    if (turn.ready.count > 0 && turn.held_bytes > pace.buffer_bytes / 2)
        return 0;
    if (turn.ready.count > 0)
        return MAX(pace.gather_ms, PAUSES_A_CHECKPOINT * turn.pause_ms);
    bool ends_transaction_with_events = turn.settled.commit_lsn >= turn.settled.done_lsn;
    return ends_transaction_with_events ? pace.gather_ms : idle_delay_ms(turn);
}

/* A late event ends the pauses at once, so that they never are what keeps a relay behind. */
void pace_count(struct pace_load *load, lsn_t commit_lsn, bool live)
{
    if (!live)
        load->commits = load->pause_ms = 0;
    else if (commit_lsn != load->commit_lsn)
        load->commits++;
    load->commit_lsn = commit_lsn;
}

/* Waking for each of thousands of commits a second, and sending a request for every few, costs the
 * relay and the broker several times as much as the events do. */
int64_t pace_pause_ms(struct pace_load *load, int64_t now_ms)
{
    int64_t period_ms = now_ms - load->since_ms;
    if (period_ms < LOAD_PERIOD_MS)
        return load->pause_ms;
    int64_t excess = load->commits * 1000 / period_ms - CALM_COMMITS;
    load->pause_ms = CLAMP(excess / COMMITS_A_PAUSE_MS, 0, LONGEST_PAUSE_MS);
    load->since_ms = now_ms;
    load->commits = 0;
    return load->pause_ms;
}

int64_t pace_drain_ms(bool source_failed, bool is_stopping, int64_t stop_timeout_ms)
{
    return source_failed && !is_stopping ? SALVAGE_MS : stop_timeout_ms;
}
