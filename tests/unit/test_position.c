#include "kafka/position.h"
#include "unit.h"

static void load(struct kafka_position *position, unsigned part, const struct event_digest *events,
                 guint count)
{
    g_autoptr(GArray) digests = g_array_new(FALSE, FALSE, sizeof *events);
    g_array_append_vals(digests, events, count);
    struct position_origin written = {"7312", 3, events[count - 1].commit_lsn};
    g_autoptr(GString) value = g_string_new(NULL);
    kafka_position_write(value, &written, digests);

    struct position_origin read = {0};
    assert_true(kafka_position_load(position, part, slice_of(value->str), &read));
    assert_string_equal(read.system_id, "7312");
    assert_int_equal(read.timeline, 3);
    assert_int_equal(read.commit_lsn, written.commit_lsn);
}

static bool take(struct kafka_position *position, lsn_t commit_lsn, uint64_t hash)
{
    return kafka_position_take(position, (struct event_digest){commit_lsn, hash});
}

static void test_only_the_named_events_are_left_out(void **state G_GNUC_UNUSED)
{
    GUARD(kafka_position_free) struct kafka_position *position = kafka_position_new();
    load(position, 0, (struct event_digest[]){{50, 9}}, 1);
    load(position, 0, (struct event_digest[]){{100, 1}, {100, 1}, {300, 2}}, 3);
    load(position, 4, (struct event_digest[]){{0, 7}}, 1);
    kafka_position_seal(position, false);

    assert_false(take(position, 50, 9));
    assert_false(take(position, 200, 1));
    assert_false(take(position, 300, 3));
    assert_true(take(position, 100, 1));
    assert_true(take(position, 100, 1));
    assert_false(take(position, 100, 1));
    assert_true(take(position, 300, 2));
    assert_true(take(position, 0, 7));
}

static void test_recovery_forgets_rows_from_tables(void **state G_GNUC_UNUSED)
{
    GUARD(kafka_position_free) struct kafka_position *position = kafka_position_new();
    load(position, 0, (struct event_digest[]){{0, 7}}, 1);
    load(position, 1, (struct event_digest[]){{100, 1}}, 1);
    kafka_position_seal(position, true);
    assert_false(take(position, 0, 7));
    assert_true(take(position, 100, 1));
}

static void test_part_is_kept_until_its_events_are_settled(void **state G_GNUC_UNUSED)
{
    GUARD(kafka_position_free) struct kafka_position *position = kafka_position_new();
    load(position, 0, (struct event_digest[]){{200, 1}}, 1);
    kafka_position_seal(position, false);
    assert_int_equal(kafka_position_reserve(position, 9, 200), 1);
    kafka_position_settle(position, 9);
    assert_int_equal(kafka_position_reserve(position, 19, 300), 2);

    /* The loaded part may hold later events of the same commit. */
    kafka_position_settle(position, 10);
    assert_int_equal(kafka_position_reserve(position, 29, 400), 1);
    kafka_position_settle(position, 20);
    assert_int_equal(kafka_position_reserve(position, 39, 500), 0);
}

static void test_damaged_part_names_no_event(void **state G_GNUC_UNUSED)
{
    const char *values[] = {NULL, "", "{", "[]", "{\"lsn\":\"0/1\",\"events\":\"AAAA\"}"};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        GUARD(kafka_position_free) struct kafka_position *position = kafka_position_new();
        load(position, 0, (struct event_digest[]){{100, 1}}, 1);
        assert_false(
            kafka_position_load(position, 0, slice_of(values[i]), &(struct position_origin){0}));
        kafka_position_seal(position, false);
        assert_false(take(position, 100, 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_named_events_are_left_out),
        cmocka_unit_test(test_recovery_forgets_rows_from_tables),
        cmocka_unit_test(test_part_is_kept_until_its_events_are_settled),
        cmocka_unit_test(test_damaged_part_names_no_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
