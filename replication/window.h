/* The acknowledgement window: the events between being read and being settled, and the position
 * that may be confirmed. README.md has its rules. No I/O and no clock. One thread at a time.
 *
 *     settled <= acknowledged <= pushed
 */
#pragma once

#include "replication/lsn.h"

/* Everything before it is dealt with. */
struct position {
    lsn_t done_lsn; /* each transaction that ends at or before it; the LSN to confirm */
    /* In the transaction that commits at `commit_lsn`, the first `ordinal` events. */
    lsn_t commit_lsn;
    uint64_t ordinal;
    int64_t time_us; /* the server's time there */
};

/* Acknowledged events in a row, and the position that holds once they are settled. */
struct span {
    uint64_t first; /* a ticket */
    size_t count;
    struct position position;
};

struct window;

/* `start` is the last recorded position. `free_item` ends an item's life. */
struct window *window_new(struct position start, size_t most_bytes, void (*free_item)(void *));
void window_free(struct window *window);

/* What the stream says, in its order. */
void window_begin(struct window *window, lsn_t commit_lsn, int64_t time_us);
/* Counts the transaction's next event. False means that `start` covers it. */
bool window_count(struct window *window);
/* Holds the position back at the event just counted until its ticket is acknowledged. */
uint64_t window_push(struct window *window, void *item, size_t bytes);
void window_commit(struct window *window, lsn_t end_lsn);
void window_keepalive(struct window *window, lsn_t lsn, int64_t time_us);

/* In any order, once for each ticket. */
void window_ack(struct window *window, uint64_t ticket);
/* Changes what an item that is not settled yet counts for. */
void window_resize(struct window *window, uint64_t ticket, size_t bytes);
/* Of a ticket that is not settled yet. */
void *window_item(const struct window *window, uint64_t ticket);

/* The next events to settle, `most` at most. With none, the position may still have moved. */
struct span window_ready(const struct window *window, size_t most);
/* Frees the events of the span that window_ready() gave. */
void window_settle(struct window *window, struct span span);

/* The first ticket of the transaction being read, or the next ticket between transactions. */
uint64_t window_open_ticket(const struct window *window);

/* Read no more while it is full. An event of any size fits a window that is not. */
bool window_is_full(const struct window *window);
size_t window_bytes(const struct window *window);
/* The position once everything read so far is settled. */
struct position window_head(const struct window *window);
struct position window_settled(const struct window *window);

static inline bool position_equal(struct position a, struct position b)
{
    return a.done_lsn == b.done_lsn && a.commit_lsn == b.commit_lsn && a.ordinal == b.ordinal;
}
