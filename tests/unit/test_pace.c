#include "publish/pace.h"
#include "unit.h"

#include <glib.h>

static const struct position between_transactions = {.done_lsn = 200, .commit_lsn = 100};
static const struct position inside_a_transaction = {.done_lsn = 200, .commit_lsn = 300};

static int64_t delay(size_t events, struct position settled, size_t held_bytes, bool is_reading)
{
    return pace_delay_ms(pace_for(1, 1000),
                         (struct pace_turn){{.count = events}, settled, held_bytes, is_reading});
}

static void test_events_are_gathered_unless_that_holds_reading_up(void **state G_GNUC_UNUSED)
{
    assert_int_equal(delay(1, between_transactions, 500, true), 50);
    assert_int_equal(delay(1, between_transactions, 501, true), 0);
    assert_int_equal(delay(5000, between_transactions, 0, true), 0);
    assert_int_equal(delay(1, between_transactions, 0, false), 0);
}

static void test_idle_position_is_recorded_rarely(void **state G_GNUC_UNUSED)
{
    assert_int_equal(delay(0, between_transactions, 0, true), 3000);
    assert_int_equal(delay(0, between_transactions, 1000, true), 3000);
    assert_int_equal(delay(0, inside_a_transaction, 0, true), 50);
    assert_int_equal(delay(0, between_transactions, 0, false), 0);
}

static int64_t idle_delay(int64_t wall_ms, int64_t quiet_ms, lsn_t new_bytes)
{
    struct span ready = {.position.done_lsn = between_transactions.done_lsn + new_bytes};
    return pace_delay_ms(pace_for(1, 1000), (struct pace_turn){ready, between_transactions, 0, true,
                                                               wall_ms, quiet_ms});
}

static void test_idle_relays_write_at_the_same_moments(void **state G_GNUC_UNUSED)
{
    assert_int_equal(idle_delay(18500, 0, 100), 2500);
    assert_int_equal(idle_delay(20999, 0, 100), 3001);
    assert_int_equal(idle_delay(18500, 60000, 100), 8500);
    assert_int_equal(idle_delay(18500, 60000, 1 << 20), 2500);
}

static void test_many_tables_make_fewer_and_larger_checkpoints(void **state G_GNUC_UNUSED)
{
    assert_int_equal(pace_for(0, 0).batch_events, 5000);
    assert_int_equal(pace_for(1000, 0).batch_events, 50000);
    assert_int_equal(pace_for(1000, 0).gather_ms, 550);
    assert_int_equal(pace_for(100000, 0).batch_events, 50000);
    assert_int_equal(pace_for(100000, 0).gather_ms, 3000);
}

/* The pause after a tenth of a second with that many commits of two events each. */
static int64_t pause_after(struct pace_load *load, int commits)
{
    for (int i = 0; i < commits; i++) {
        lsn_t commit_lsn = load->commit_lsn + 1;
        pace_count(load, commit_lsn, true);
        pace_count(load, commit_lsn, true);
    }
    return pace_pause_ms(load, load->since_ms + 100);
}

static void test_reading_pauses_only_under_many_fresh_commits(void **state G_GNUC_UNUSED)
{
    struct pace_load load = {0};
    assert_int_equal(pause_after(&load, 150), 0);
    assert_int_equal(pause_after(&load, 300), 2);
    assert_int_equal(pace_pause_ms(&load, load.since_ms + 99), 2);
    assert_int_equal(pause_after(&load, 0), 0);
    assert_int_equal(pause_after(&load, 5000), 5);

    struct pace_turn turn = {{.count = 1}, .is_reading = true, .pause_ms = load.pause_ms};
    assert_int_equal(pace_delay_ms(pace_for(1, 1000), turn), 200);

    pace_count(&load, load.commit_lsn + 1, false);
    assert_int_equal(pace_pause_ms(&load, load.since_ms), 0);
}

static void test_failed_source_is_drained_briefly_unless_it_is_a_stop(void **state G_GNUC_UNUSED)
{
    assert_int_equal(pace_drain_ms(true, false, 9000), 1000);
    assert_int_equal(pace_drain_ms(true, true, 9000), 9000);
    assert_int_equal(pace_drain_ms(false, false, 9000), 9000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_events_are_gathered_unless_that_holds_reading_up),
        cmocka_unit_test(test_idle_position_is_recorded_rarely),
        cmocka_unit_test(test_idle_relays_write_at_the_same_moments),
        cmocka_unit_test(test_many_tables_make_fewer_and_larger_checkpoints),
        cmocka_unit_test(test_reading_pauses_only_under_many_fresh_commits),
        cmocka_unit_test(test_failed_source_is_drained_briefly_unless_it_is_a_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
