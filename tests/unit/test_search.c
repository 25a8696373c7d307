#include "inbox/process/search.h"
#include "samples.h"

#define NOW_MS 100000

static const struct search_result nothing = {.depth = 1, .next_retry_ms = -1};

static struct search_result claimed(int rows, int64_t first_sequence)
{
    struct search_result result = nothing;
    result.rows = result.lanes = rows;
    result.first_sequence = first_sequence;
    return result;
}

static void test_an_empty_look_waits_for_a_wake_up_or_the_next_retry(void **state G_GNUC_UNUSED)
{
    struct search search = {1500};
    search_looked(&search, &nothing, NOW_MS);
    assert_true(search_is_idle(&search));
    assert_int_equal(search_due_ms(&search), INT64_MAX);
    search_wake(&search);
    assert_false(search_is_idle(&search));

    struct search_result retry = nothing;
    for (retry.next_retry_ms = 1500; retry.next_retry_ms <= 1501; retry.next_retry_ms++) {
        search_looked(&search, &retry, NOW_MS);
        assert_int_equal(search_due_ms(&search), NOW_MS + retry.next_retry_ms);
        assert_int_equal(search_is_idle(&search), retry.next_retry_ms > 1500);
    }
}

static void test_another_processs_claim_is_not_idleness(void **state G_GNUC_UNUSED)
{
    struct search search = {1500};
    struct search_result result = nothing;
    result.any_claim = true;
    search_looked(&search, &result, NOW_MS);
    assert_false(search_is_idle(&search));
}

static void
test_looks_start_near_the_last_claim_and_full_scans_are_rationed(void **state G_GNUC_UNUSED)
{
    struct search search = {1500};
    struct search_result result = claimed(10, 500000);
    search_looked(&search, &result, NOW_MS);
    assert_in_range(search_look_from(&search), 400000, 500000);
    search_lanes_freed(&search, 300000);
    assert_in_range(search_look_from(&search), 200000, 300000);

    search_poll(&search, NOW_MS);
    assert_int_equal(search_look_from(&search), INT64_MIN);
    result = nothing;
    result.query_ms = 100;
    search_looked(&search, &result, NOW_MS);
    search_poll(&search, NOW_MS + 4999);
    assert_in_range(search_look_from(&search), 200000, 300000);
    search_poll(&search, NOW_MS + 5000);
    assert_int_equal(search_look_from(&search), INT64_MIN);
}

static void test_retries_and_fresh_events_take_turns(void **state G_GNUC_UNUSED)
{
    struct search search = {1500};
    struct search_result retries = claimed(100, 1);
    retries.took_retries = true;
    search_looked(&search, &retries, NOW_MS);
    assert_true(search.skips_retries);
    /* A look that left the retries out proves nothing about them. */
    search_looked(&search, &nothing, NOW_MS);
    assert_false(search.skips_retries);
    assert_false(search_is_idle(&search));
    assert_int_equal(search_due_ms(&search), 0);
}

static void test_a_crowded_look_is_followed_by_one_whole_walk(void **state G_GNUC_UNUSED)
{
    struct search search = {1500};
    struct search_result crowded = nothing;
    crowded.is_crowded = true;
    search_wake(&search);
    assert_true(search_looked(&search, &crowded, NOW_MS));
    assert_true(search_start_stretch(&search, NOW_MS));
    assert_int_equal(search.walk_from, INT64_MIN);

    struct search_result stretch = {
        .query_ms = 9, .depth = 1, .walk_goes_on = true, .walk_from = 7};
    search_walked(&search, &stretch, NOW_MS);
    assert_false(search_is_idle(&search));
    assert_false(search_start_stretch(&search, NOW_MS + 39));
    assert_true(search_start_stretch(&search, NOW_MS + 40));
    assert_int_equal(search.walk_from, 7);
    search_walked(&search, &nothing, NOW_MS + 40);
    assert_true(search_is_idle(&search));
}

static void test_it_asks_for_twice_what_found_room(void **state G_GNUC_UNUSED)
{
    struct search search = {1500};
    assert_int_equal(search_wanted(&search, 4000), 32);
    struct search_result result = claimed(300, 1);
    search_looked(&search, &result, NOW_MS);
    assert_int_equal(search_wanted(&search, 4000), 600);
    assert_int_equal(search_wanted(&search, 100), 100);
    result = claimed(1, 1);
    search_looked(&search, &result, NOW_MS);
    assert_int_equal(search_wanted(&search, 4000), 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_empty_look_waits_for_a_wake_up_or_the_next_retry),
        cmocka_unit_test(test_another_processs_claim_is_not_idleness),
        cmocka_unit_test(test_looks_start_near_the_last_claim_and_full_scans_are_rationed),
        cmocka_unit_test(test_retries_and_fresh_events_take_turns),
        cmocka_unit_test(test_a_crowded_look_is_followed_by_one_whole_walk),
        cmocka_unit_test(test_it_asks_for_twice_what_found_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
