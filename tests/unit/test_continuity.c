#include "relay/continuity.h"
#include "unit.h"

static const struct history history = {"7001", 1};
static const struct state sound = {
    .name = "slot",
    .slot = {.exists = true, .plugin = "pgoutput", .confirmed_lsn = 0x100},
    .recorded = true,
    .plugin = "pgoutput",
    .system_id = "7001",
    .timeline = 1,
    .position = {.done_lsn = 0x100},
};

/* A NULL `cause` is no gap. */
static void expect(struct state state, const struct history *now, const char *cause)
{
    struct error err;
    assert_int_equal(continuity_check(&state, now, &err), cause == NULL);
    if (!cause)
        return;
    assert_int_equal(err.kind, ERROR_GAP);
    assert_non_null(strstr(err.text, "after 0/100"));
    assert_non_null(strstr(err.text, cause));
    assert_non_null(strstr(err.hint, "walpost recover"));
}

static void test_slot_may_lag_the_record_but_never_lead_it(void **unused G_GNUC_UNUSED)
{
    struct state state = sound;
    expect(state, &history, NULL);
    state.slot.confirmed_lsn = 0x80;
    expect(state, &history, NULL);
    state.slot.confirmed_lsn = 0x101;
    expect(state, &history, "advanced it");
}

static void
test_lost_slot_is_a_gap_unless_the_table_is_still_to_be_listed(void **unused G_GNUC_UNUSED)
{
    struct state state = sound;
    state.slot.invalidated = true;
    expect(state, &history, "invalidated");
    state.slot = (struct slot){.exists = true, .plugin = "wal2json"};
    expect(state, &history, "another plugin");
    state.slot = (struct slot){0};
    expect(state, &history, "is gone");
    g_strlcpy(state.owed, "pending", sizeof state.owed);
    expect(state, &history, NULL);
}

static void test_only_a_failover_slot_follows_a_promotion(void **unused G_GNUC_UNUSED)
{
    const struct history promoted = {"7001", 2};
    struct state state = sound;
    expect(state, &promoted, "no failover slot");
    expect(state, NULL, NULL);
    state.slot.failover = true;
    expect(state, &promoted, NULL);
    expect(state, &(struct history){"7002", 1}, "another cluster");
    state.slot.confirmed_lsn = 0x101;
    expect(state, &promoted, "before it had the relay's record");
}

static void test_changed_table_is_a_gap(void **unused G_GNUC_UNUSED)
{
    struct state state = sound;
    g_strlcpy(state.drift, "table t was recreated", sizeof state.drift);
    expect(state, &history, "table t was recreated");
}

static void test_slot_is_advanced_only_where_that_is_safe(void **unused G_GNUC_UNUSED)
{
    const int fixed[] = {130021, 140018, 150013, 160009, 170005};
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++) {
        assert_true(slot_advances_safely(fixed[i]));
        assert_false(slot_advances_safely(fixed[i] - 1));
    }
    assert_true(slot_advances_safely(180000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_slot_may_lag_the_record_but_never_lead_it),
        cmocka_unit_test(test_lost_slot_is_a_gap_unless_the_table_is_still_to_be_listed),
        cmocka_unit_test(test_only_a_failover_slot_follows_a_promotion),
        cmocka_unit_test(test_changed_table_is_a_gap),
        cmocka_unit_test(test_slot_is_advanced_only_where_that_is_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
