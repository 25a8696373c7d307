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
    /* After the source has failed, settling what is under way saves repeating it. */
    SALVAGE_MS = 1000,
};

struct pace pace_for(size_t table_count, size_t buffer_bytes)
{
    return (struct pace){MAX(BATCH_EVENTS, EVENTS_A_TABLE * MIN(table_count, MOST_TABLES)),
                         MIN(GATHER_MS + (int64_t)table_count / 2, IDLE_RECORD_MS), buffer_bytes};
}

int64_t pace_delay_ms(struct pace pace, struct span ready, struct position settled,
                      size_t held_bytes, bool is_reading)
{
    if (!is_reading || ready.count == pace.batch_events)
        return 0;
    if (ready.count > 0)
        return held_bytes > pace.buffer_bytes / 2 ? 0 : pace.gather_ms;
    bool ends_transaction_with_events = settled.commit_lsn >= settled.done_lsn;
    return ends_transaction_with_events ? pace.gather_ms : IDLE_RECORD_MS;
}

int64_t pace_drain_ms(bool source_failed, bool is_stopping, int64_t stop_timeout_ms)
{
    return source_failed && !is_stopping ? SALVAGE_MS : stop_timeout_ms;
}
