#include "base/backoff.h"
#include "samples.h"

static void test_delay_doubles_up_to_the_most(void **state G_GNUC_UNUSED)
{
    struct backoff policy = {1000, 5000};
    assert_int_equal(backoff_delay_ms(policy, 1, 0), 1000);
    assert_int_equal(backoff_delay_ms(policy, 3, 0), 4000);
    assert_int_equal(backoff_delay_ms(policy, 4, 0), 5000);
    assert_int_equal(backoff_delay_ms(policy, INT64_MAX, 0), 5000);
    assert_int_equal(backoff_delay_ms((struct backoff){0, 5000}, INT64_MAX, 0), 0);
    assert_int_equal(backoff_delay_ms((struct backoff){9000, 5000}, 1, 0), 5000);
}

static void test_jitter_takes_off_a_quarter_at_most(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    assert_int_equal(backoff_delay_ms((struct backoff){1000, 5000}, 1, 1), 750);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        struct backoff policy = {g_rand_int_range(random, 1, 100000),
                                 1LL << g_rand_int_range(random, 0, 50)};
        int failures = g_rand_int_range(random, 1, 100);
        int64_t full_ms = backoff_delay_ms(policy, failures, 0);
        assert_in_range(full_ms, 1, policy.most_ms);
        assert_in_range(backoff_delay_ms(policy, failures, g_rand_double(random)),
                        full_ms - full_ms / 4, full_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_delay_doubles_up_to_the_most),
        cmocka_unit_test(test_jitter_takes_off_a_quarter_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
