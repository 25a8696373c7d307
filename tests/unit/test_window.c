/* The window against a model that is only a list of events and three counters. A made-up server
 * sends a made-up history, a sink acknowledges in any order, and the reader keeps crashing. */
#include "replication/window.h"
#include "samples.h"

enum {
    TRANSACTIONS = 60,
    MOST_SIZE = 600, /* more than the window's first ring */
};

struct transaction {
    lsn_t commit_lsn, end_lsn;
    size_t first, size; /* its events */
};

struct model_event {
    const struct transaction *transaction;
    size_t bytes;
    bool acked;
};

struct simulation {
    GRand *random;
    struct transaction history[TRANSACTIONS];
    struct model_event events[TRANSACTIONS * MOST_SIZE];
    size_t event_count, most_bytes;
    struct position recorded;
    size_t settled, pushed; /* each the next event to become so */
    /* Lost in a crash. */
    struct window *window;
    size_t first_event; /* the one with ticket 0 */
    size_t next, step;  /* the transaction being sent, and how many of its messages were */
    struct span span;
    bool settling;
};

static size_t below(struct simulation *sim, size_t limit)
{
    return (size_t)g_rand_int_range(sim->random, 0, (gint32)limit);
}

static void make_history(struct simulation *sim)
{
    lsn_t lsn = sim->recorded.done_lsn;
    for (struct transaction *at = sim->history; at < sim->history + TRANSACTIONS; at++) {
        lsn += below(sim, 2) * below(sim, 500); /* half begin where the last one ends */
        size_t size = below(sim, below(sim, 30) ? 4 : MOST_SIZE);
        *at = (struct transaction){lsn, lsn + 48, sim->event_count, size};
        lsn = at->end_lsn;
        while (size--)
            sim->events[sim->event_count++] = (struct model_event){at, 1 + below(sim, 100)};
    }
}

/* The server may start anywhere up to the recorded position, as a slot can go back. */
static void restart(struct simulation *sim)
{
    g_clear_pointer(&sim->window, window_free);
    sim->window = window_new(sim->recorded, sim->most_bytes, g_free);
    while (sim->pushed > sim->settled)
        sim->events[--sim->pushed].acked = false;
    sim->first_event = sim->settled;
    sim->next = sim->step = 0;
    while (sim->next < TRANSACTIONS && sim->history[sim->next].commit_lsn < sim->recorded.done_lsn)
        sim->next++;
    size_t back = below(sim, 3);
    sim->next -= MIN(sim->next, back);
    sim->settling = false;
}

static void send_message(struct simulation *sim)
{
    const struct transaction *at = &sim->history[sim->next];
    size_t step = sim->step++;
    if (step == 0) {
        window_begin(sim->window, at->commit_lsn, 1);
    } else if (step > at->size) {
        window_commit(sim->window, at->end_lsn);
        sim->next++;
        sim->step = 0;
    } else {
        size_t event = at->first + step - 1;
        assert_int_equal(window_count(sim->window), event >= sim->settled);
        if (event < sim->settled)
            return;
        assert_int_equal(event, sim->pushed++);
        void *item = g_memdup2(&event, sizeof event);
        assert_int_equal(window_push(sim->window, item, sim->events[event].bytes),
                         event - sim->first_event);
    }
}

/* Inside a transaction it may claim anything. Between two it may be stale. */
static void send_keepalive(struct simulation *sim)
{
    lsn_t lsn = sim->history[sim->next].commit_lsn;
    window_keepalive(sim->window, sim->step ? lsn + 1000 : lsn - below(sim, 2) * below(sim, 900),
                     1);
}

static void acknowledge_one(struct simulation *sim)
{
    size_t event = sim->settled + below(sim, 2) * below(sim, sim->pushed - sim->settled);
    while (event < sim->pushed && sim->events[event].acked)
        event++;
    if (event == sim->pushed)
        return;
    sim->events[event].acked = true;
    assert_int_equal(*(size_t *)window_item(sim->window, event - sim->first_event), event);
    window_ack(sim->window, event - sim->first_event);
}

static void start_settling(struct simulation *sim, size_t most)
{
    size_t end = sim->settled;
    while (end < sim->pushed && end < sim->settled + most && sim->events[end].acked)
        end++;
    sim->span = window_ready(sim->window, most);
    sim->settling = true;
    assert_int_equal(sim->span.first, sim->settled - sim->first_event);
    assert_int_equal(sim->span.count, end - sim->settled);

    lsn_t confirmed = sim->span.position.done_lsn;
    assert_true(confirmed >= sim->recorded.done_lsn);
    /* Safe: the server would still send the first event that is not settled. */
    assert_true(end == sim->event_count || confirmed <= sim->events[end].transaction->commit_lsn);
    /* Prompt: each transaction that was read to its end and is settled is confirmed. */
    for (const struct transaction *at = sim->history; at < sim->history + sim->next; at++)
        assert_true(at->first + at->size > end || confirmed >= at->end_lsn);
}

static void finish_settling(struct simulation *sim)
{
    sim->recorded = sim->span.position;
    sim->settled += sim->span.count;
    sim->settling = false;
    window_settle(sim->window, sim->span);
    assert_true(position_equal(window_settled(sim->window), sim->recorded));

    size_t bytes = 0;
    for (size_t event = sim->settled; event < sim->pushed; event++)
        bytes += sim->events[event].bytes;
    assert_int_equal(window_bytes(sim->window), bytes);
    assert_int_equal(window_is_full(sim->window), bytes >= sim->most_bytes);
}

static void take_a_step(struct simulation *sim, size_t reading_share)
{
    if (below(sim, 500) == 0) {
        restart(sim);
    } else if (below(sim, 100) < reading_share) {
        if (sim->next < TRANSACTIONS && !window_is_full(sim->window))
            (below(sim, 5) ? send_message : send_keepalive)(sim);
    } else if (below(sim, 4)) {
        if (sim->pushed > sim->settled)
            acknowledge_one(sim);
    } else if (sim->settling) {
        finish_settling(sim);
    } else {
        start_settling(sim, below(sim, 40));
    }
}

static void test_each_event_is_settled_once_and_never_confirmed_early(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < 200; round++) {
        g_autofree struct simulation *sim = g_new0(struct simulation, 1);
        sim->random = random;
        sim->recorded.done_lsn = UINT32_MAX - 5000;
        sim->most_bytes = 1 + below(sim, round % 2 ? 300 : 50000);
        make_history(sim);
        restart(sim);
        size_t reading_share = 20 + below(sim, 75);
        for (int steps = 0; sim->recorded.done_lsn < sim->history[TRANSACTIONS - 1].end_lsn;
             steps++) {
            assert_true(steps < 10000000);
            take_a_step(sim, reading_share);
        }
        assert_int_equal(sim->settled, sim->event_count);
        window_free(sim->window);
    }
}

static void test_keepalive_waits_behind_events_then_releases_wal(void **state G_GNUC_UNUSED)
{
    struct window *window = window_new((struct position){100}, 1000, g_free);
    window_begin(window, 200, 1);
    assert_true(window_count(window));
    uint64_t ticket = window_push(window, NULL, 10);
    window_commit(window, 248);
    window_keepalive(window, 900, 2);
    assert_int_equal(window_ready(window, 10).position.done_lsn, 100);

    window_ack(window, ticket);
    assert_int_equal(window_ready(window, 10).position.done_lsn, 900);
    window_free(window);
}

static void test_event_that_is_left_out_holds_nothing_back(void **state G_GNUC_UNUSED)
{
    struct window *window = window_new((struct position){100}, 1000, g_free);
    window_begin(window, 200, 1);
    assert_true(window_count(window));
    assert_true(window_count(window));
    window_push(window, NULL, 10);

    assert_true(position_equal(window_ready(window, 10).position, (struct position){100, 200, 1}));
    window_free(window);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_event_is_settled_once_and_never_confirmed_early),
        cmocka_unit_test(test_keepalive_waits_behind_events_then_releases_wal),
        cmocka_unit_test(test_event_that_is_left_out_holds_nothing_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
