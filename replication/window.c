#include "replication/window.h"

#include <glib.h>

enum {
    MOST_EVENTS = 1 << 20
};

struct entry {
    void *item;
    size_t bytes;
    bool acked;
    struct position before;
};

struct window {
    struct entry *ring;
    size_t capacity;                 /* a power of two */
    uint64_t settled, acked, pushed; /* each the next ticket to become so */
    size_t bytes, most_bytes;
    void (*free_item)(void *);
    struct position head, before_last, settled_position;
    /* The transaction being read, or 0, which may lie before `head` after a restart. */
    lsn_t open_lsn;
    uint64_t open_ordinal, open_ticket;
    int64_t open_us;
};

static struct entry *entry_of(const struct window *window, uint64_t ticket)
{
    return &window->ring[ticket & (window->capacity - 1)];
}

struct window *window_new(struct position start, size_t most_bytes, void (*free_item)(void *))
{
    struct window *window = g_new(struct window, 1);
    *window = (struct window){.ring = g_new(struct entry, 256),
                              .capacity = 256,
                              .most_bytes = most_bytes,
                              .free_item = free_item,
                              .head = start,
                              .settled_position = start};
    return window;
}

void window_free(struct window *window)
{
    window_settle(window, (struct span){window->settled, window->pushed - window->settled});
    g_free(window->ring);
    g_free(window);
}

void window_begin(struct window *window, lsn_t commit_lsn, int64_t time_us)
{
    window->open_lsn = commit_lsn;
    window->open_ordinal = 0;
    window->open_ticket = window->pushed;
    window->open_us = time_us;
}

bool window_count(struct window *window)
{
    struct position *head = &window->head;
    window->open_ordinal++;
    if (window->open_lsn < MAX(head->done_lsn, head->commit_lsn) ||
        (window->open_lsn == head->commit_lsn && window->open_ordinal <= head->ordinal))
        return false;
    window->before_last = *head;
    *head =
        (struct position){head->done_lsn, window->open_lsn, window->open_ordinal, window->open_us};
    return true;
}

static void grow(struct window *window)
{
    struct window old = *window;
    window->capacity *= 2;
    window->ring = g_new(struct entry, window->capacity);
    for (uint64_t ticket = window->settled; ticket < window->pushed; ticket++)
        *entry_of(window, ticket) = *entry_of(&old, ticket);
    g_free(old.ring);
}

uint64_t window_push(struct window *window, void *item, size_t bytes)
{
    if (window->pushed - window->settled == window->capacity)
        grow(window);
    *entry_of(window, window->pushed) = (struct entry){item, bytes, false, window->before_last};
    window->bytes += bytes;
    return window->pushed++;
}

static void advance(struct window *window, lsn_t lsn, int64_t time_us)
{
    if (lsn > window->head.done_lsn) {
        window->head.done_lsn = lsn;
        window->head.time_us = time_us;
    }
}

void window_commit(struct window *window, lsn_t end_lsn)
{
    window->open_lsn = 0;
    advance(window, end_lsn, window->open_us);
}

void window_keepalive(struct window *window, lsn_t lsn, int64_t time_us)
{
    if (!window->open_lsn)
        advance(window, lsn, time_us);
}

void window_ack(struct window *window, uint64_t ticket)
{
    entry_of(window, ticket)->acked = true;
    while (window->acked < window->pushed && entry_of(window, window->acked)->acked)
        window->acked++;
}

void window_resize(struct window *window, uint64_t ticket, size_t bytes)
{
    struct entry *entry = entry_of(window, ticket);
    window->bytes = window->bytes - entry->bytes + bytes;
    entry->bytes = bytes;
}

void *window_item(const struct window *window, uint64_t ticket)
{
    return entry_of(window, ticket)->item;
}

struct span window_ready(const struct window *window, size_t most)
{
    size_t count = MIN(window->acked - window->settled, most);
    uint64_t end = window->settled + count;
    return (struct span){window->settled, count,
                         end == window->pushed ? window->head : entry_of(window, end)->before};
}

void window_settle(struct window *window, struct span span)
{
    for (; window->settled < span.first + span.count; window->settled++) {
        const struct entry *entry = entry_of(window, window->settled);
        window->bytes -= entry->bytes;
        window->free_item(entry->item);
    }
    window->settled_position = span.position;
}

uint64_t window_open_ticket(const struct window *window)
{
    return window->open_lsn ? window->open_ticket : window->pushed;
}

bool window_is_full(const struct window *window)
{
    return window->bytes >= window->most_bytes || window->pushed - window->settled >= MOST_EVENTS;
}

size_t window_bytes(const struct window *window)
{
    return window->bytes;
}

struct position window_head(const struct window *window)
{
    return window->head;
}

struct position window_settled(const struct window *window)
{
    return window->settled_position;
}
