#include "publish/catch_up_rules.h"
#include "unit.h"

#include <glib.h>

#define MB(count) ((uint64_t)(count) << 20)

static const struct catch_up_sample small_events = {MB(1), 1800, 720000};

static struct catch_up_facts facts_with(uint64_t left_bytes, uint64_t reread_bytes)
{
    return (struct catch_up_facts){MB(256), left_bytes, reread_bytes, .sample = small_events};
}

static bool objects_to(struct catch_up_sample sample)
{
    struct catch_up_facts facts = facts_with(MB(1000), 0);
    facts.sample = sample;
    return catch_up_next_step(facts).objection != NULL;
}

static void test_stretches_grow_with_what_is_read_again(void **state G_GNUC_UNUSED)
{
    assert_int_equal(catch_up_next_step(facts_with(MB(4000), 0)).stretch_bytes, MB(8));
    assert_int_equal(catch_up_next_step(facts_with(MB(4000), MB(56))).stretch_bytes, MB(64));
    assert_int_equal(catch_up_next_step(facts_with(MB(256), MB(500))).stretch_bytes, MB(256));
    assert_int_equal(catch_up_next_step(facts_with(MB(70), MB(56))).stretch_bytes, MB(70));
    assert_int_equal(catch_up_next_step(facts_with(1, MB(56))).stretch_bytes, 1);
}

static void test_wal_read_again_is_bounded_whatever_the_backlog(void **state G_GNUC_UNUSED)
{
    for (uint64_t backlog = MB(33); backlog < MB(1000000); backlog += backlog / 7) {
        uint64_t done = 0;
        uint64_t reread = 0;
        while (done < backlog) {
            struct catch_up_step step = catch_up_next_step(facts_with(backlog - done, done));
            if (step.objection)
                break;
            assert_in_range(step.stretch_bytes, 1, MIN(backlog - done, MB(256)));
            reread += done;
            done += step.stretch_bytes;
        }
        assert_in_range(done, MIN(backlog, MB(248)), MB(512));
        assert_in_range(reread, 0, 2 * done);
    }
}

static void test_small_transactions_are_worth_more_reading_again(void **state G_GNUC_UNUSED)
{
    assert_non_null(catch_up_next_step(facts_with(MB(4000), MB(200))).objection);
    assert_non_null(catch_up_next_step(facts_with(MB(100), MB(600))).objection);
    struct catch_up_facts facts = facts_with(MB(4000), MB(600));
    facts.sample = (struct catch_up_sample){MB(1), 5000, 720000};
    assert_int_equal(catch_up_next_step(facts).stretch_bytes, MB(256));
    facts.reread_bytes = MB(1025);
    assert_non_null(catch_up_next_step(facts).objection);
}

static void test_stretches_overlap_only_where_decoding_is_the_limit(void **state G_GNUC_UNUSED)
{
    struct catch_up_facts facts = facts_with(MB(1000), MB(24));
    assert_false(catch_up_should_overlap(facts));
    facts.sample = (struct catch_up_sample){MB(1), 1800, 1500000};
    assert_true(catch_up_should_overlap(facts));
    facts.sample = (struct catch_up_sample){MB(1), 5000, 720000};
    assert_true(catch_up_should_overlap(facts));

    struct catch_up_facts marking = facts;
    marking.changes_rows = true;
    assert_false(catch_up_should_overlap(marking));
    struct catch_up_facts spilling = facts;
    spilling.spilled_bytes = MB(64);
    assert_false(catch_up_should_overlap(spilling));
    facts.reread_bytes = MB(200);
    assert_false(catch_up_should_overlap(facts));
}

static void test_open_transaction_allows_only_a_short_backlog(void **state G_GNUC_UNUSED)
{
    struct catch_up_facts facts = facts_with(MB(200), MB(56));
    facts.is_pinned = true;
    assert_null(catch_up_next_step(facts).objection);
    facts.left_bytes++;
    assert_non_null(catch_up_next_step(facts).objection);
}

static void test_large_events_are_streamed_unless_they_are_rare(void **state G_GNUC_UNUSED)
{
    assert_false(objects_to(small_events));
    assert_false(objects_to((struct catch_up_sample){MB(2), 0, 0}));
    assert_true(objects_to((struct catch_up_sample){MB(2), 300, MB(3)}));
    assert_false(objects_to((struct catch_up_sample){MB(200), 300, MB(3)}));
}

static void test_huge_transaction_is_streamed(void **state G_GNUC_UNUSED)
{
    struct catch_up_facts facts = facts_with(MB(1000), MB(120));
    facts.spilled_bytes = MB(1);
    assert_null(catch_up_next_step(facts).objection);
    facts.spilled_bytes = MB(64);
    assert_non_null(catch_up_next_step(facts).objection);
}

static void test_answers_fit_the_budget(void **state G_GNUC_UNUSED)
{
    struct catch_up_facts facts = facts_with(MB(4000), MB(100));
    facts.sample = (struct catch_up_sample){MB(1), 4096, 4096ULL * (2048 - 32)};
    struct catch_up_step step = catch_up_next_step(facts);
    assert_int_equal(step.stretch_bytes, MB(32));
    assert_int_equal(step.most_messages, MB(256) / 2048);

    /* A few small messages say nothing of the next ones. */
    facts.sample = (struct catch_up_sample){MB(1), 3, 90};
    assert_int_equal(catch_up_next_step(facts).most_messages, MB(256) / (20 << 10));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stretches_grow_with_what_is_read_again),
        cmocka_unit_test(test_wal_read_again_is_bounded_whatever_the_backlog),
        cmocka_unit_test(test_small_transactions_are_worth_more_reading_again),
        cmocka_unit_test(test_stretches_overlap_only_where_decoding_is_the_limit),
        cmocka_unit_test(test_open_transaction_allows_only_a_short_backlog),
        cmocka_unit_test(test_large_events_are_streamed_unless_they_are_rare),
        cmocka_unit_test(test_huge_transaction_is_streamed),
        cmocka_unit_test(test_answers_fit_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
