#include "inbox/process/throttle.h"
#include "samples.h"

static enum throttle_news note(struct throttle *throttle, enum receiver_state receiver,
                               int64_t wait_ms, int64_t lane, int64_t now_ms)
{
    struct verdict verdict = {.receiver = receiver, .retry_after_ms = wait_ms};
    return throttle_note(throttle, &verdict, lane, now_ms);
}

static void test_one_key_never_stops_the_handler(void **state G_GNUC_UNUSED)
{
    struct throttle throttle = {10, 1000, 8000};
    for (int i = 0; i < 20; i++)
        assert_int_equal(note(&throttle, i < 10 ? RECEIVER_BUSY : RECEIVER_DOWN, 5000, 7, i),
                         THROTTLE_NO_NEWS);
    assert_int_equal(throttle_limit(&throttle, 20), 10);
}

static void test_three_busy_keys_rest_it_for_the_shortest_wait(void **state G_GNUC_UNUSED)
{
    struct throttle throttle = {4, 1000, 8000};
    note(&throttle, RECEIVER_BUSY, 3600000, 1, 0);
    note(&throttle, RECEIVER_ANSWERED, 0, 9, 0);
    note(&throttle, RECEIVER_BUSY, 2000, 2, 0);
    assert_int_equal(note(&throttle, RECEIVER_BUSY, 5000, 3, 0), THROTTLE_BUSY);
    note(&throttle, RECEIVER_ANSWERED, 0, 9, 1);
    assert_int_equal(throttle_limit(&throttle, 1999), 0);
    for (int answers = 0; answers < 6; answers++) {
        assert_int_equal(throttle_limit(&throttle, 2000), MIN(answers + 1, 4));
        note(&throttle, RECEIVER_ANSWERED, 0, 9, 2000);
    }
}

static void test_waits_that_are_over_do_not_add_up(void **state G_GNUC_UNUSED)
{
    struct throttle throttle = {4, 1000, 8000};
    for (int64_t lane = 0; lane < 10; lane++)
        assert_int_equal(note(&throttle, RECEIVER_BUSY, 1000, lane, 1000 * lane), THROTTLE_NO_NEWS);
}

static void test_a_receiver_that_is_down_is_probed_ever_more_slowly(void **state G_GNUC_UNUSED)
{
    struct throttle throttle = {4, 1000, 8000};
    note(&throttle, RECEIVER_DOWN, 0, 1, 0);
    note(&throttle, RECEIVER_DOWN, 0, 2, 0);
    note(&throttle, RECEIVER_ANSWERED, 0, 9, 0);
    note(&throttle, RECEIVER_DOWN, 0, 3, 0);
    assert_int_equal(note(&throttle, RECEIVER_DOWN, 0, 4, 0), THROTTLE_NO_NEWS);
    assert_int_equal(note(&throttle, RECEIVER_DOWN, 0, 5, 0), THROTTLE_DOWN);
    const int64_t probes_ms[] = {1000, 3000, 7000, 15000, 23000};
    for (size_t i = 0; i < G_N_ELEMENTS(probes_ms); i++) {
        throttle_share_rest(&throttle, 0, probes_ms[i] - 1);
        assert_int_equal(throttle_limit(&throttle, probes_ms[i] - 1), 0);
        assert_int_equal(throttle_limit(&throttle, probes_ms[i]), 1);
        assert_int_equal(note(&throttle, RECEIVER_DOWN, 0, 5, probes_ms[i]), THROTTLE_NO_NEWS);
    }
    assert_int_equal(note(&throttle, RECEIVER_ANSWERED, 0, 5, 31000), THROTTLE_BACK);
    assert_int_equal(throttle_limit(&throttle, 31000), 2);
}

static void test_it_keeps_and_ends_the_rest_of_other_processes(void **state G_GNUC_UNUSED)
{
    struct throttle throttle = {4, 1000, 8000};
    throttle_share_rest(&throttle, 500, 100);
    assert_int_equal(throttle_limit(&throttle, 599), 0);
    throttle_share_rest(&throttle, 0, 200);
    assert_int_equal(throttle_limit(&throttle, 200), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_key_never_stops_the_handler),
        cmocka_unit_test(test_three_busy_keys_rest_it_for_the_shortest_wait),
        cmocka_unit_test(test_waits_that_are_over_do_not_add_up),
        cmocka_unit_test(test_a_receiver_that_is_down_is_probed_ever_more_slowly),
        cmocka_unit_test(test_it_keeps_and_ends_the_rest_of_other_processes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
