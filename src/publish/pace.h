/* When the publisher's loop reads, when it writes a checkpoint, and how large that is. No I/O and
 * no clock. */
#pragma once

#include "replication/window.h"

struct pace {
    size_t batch_events; /* the most in one checkpoint */
    int64_t gather_ms;   /* between two checkpoints that have events */
    size_t buffer_bytes;
};

/* A checkpoint costs a statement for each table that it marks, and a look at each that it serves.
 * So with more tables there are fewer and larger ones. */
struct pace pace_for(size_t table_count, size_t buffer_bytes);

/* What the loop knows at one of its turns. */
struct pace_turn {
    struct span ready;
    struct position settled; /* of the last checkpoint */
    size_t held_bytes;       /* in the window, apart from the events that the sink still has */
    bool is_reading;
    int64_t started_wall_ms; /* when the last checkpoint began, since 1970 */
    int64_t quiet_ms;        /* by then, for how long there had been no event */
    int64_t pause_ms;        /* as pace_pause_ms() */
};

/* How long after the last checkpoint began the one for `turn.ready` is due. */
int64_t pace_delay_ms(struct pace pace, struct pace_turn turn);

/* How busy the stream is. Zeroed, it is ready for use. */
struct pace_load {
    int64_t since_ms, commits; /* of the present period */
    lsn_t commit_lsn;          /* of the last event */
    int64_t pause_ms;          /* by the last period */
};

/* For each event that is read. `live` is as in struct origin. */
void pace_count(struct pace_load *load, lsn_t commit_lsn, bool live);
/* How long to leave the source unread if it has just run dry. */
int64_t pace_pause_ms(struct pace_load *load, int64_t now_ms);

/* How long a run that reads no more may go on to settle the events under way. */
int64_t pace_drain_ms(bool source_failed, bool is_stopping, int64_t stop_timeout_ms);
