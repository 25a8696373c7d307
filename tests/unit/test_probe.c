#include "service/probe.h"
#include "unit.h"

enum {
    STUCK_AFTER_MS = 1000
};

static void expect(struct health_report first, enum health_state second, bool alive, bool ready,
                   const char *verdict)
{
    first.name = "relay";
    struct health_report parts[] = {first, {"kafka", second}};
    g_autoptr(GArray) reports = g_array_new(FALSE, FALSE, sizeof *parts);
    g_array_append_vals(reports, parts, G_N_ELEMENTS(parts));
    g_autoptr(GString) body = g_string_new(NULL);
    assert_int_equal(probe_ready(reports, STUCK_AFTER_MS, body), ready);
    assert_true(g_str_has_prefix(body->str, verdict));
    assert_int_equal(probe_alive(reports, STUCK_AFTER_MS, body), alive);
}

static void ready_needs_every_part(void **state G_GNUC_UNUSED)
{
    struct health_report up = {.state = HEALTH_UP};
    expect(up, HEALTH_UP, true, true, "ready\n");
    expect(up, HEALTH_STARTING, true, false, "not ready\n");
    expect(up, HEALTH_DOWN, true, false, "not ready\nrelay: up\nkafka: down");
}

static void standby_is_ready_and_says_so(void **state G_GNUC_UNUSED)
{
    expect((struct health_report){.state = HEALTH_STANDBY}, HEALTH_STARTING, true, true,
           "standby\n");
}

static void silent_part_is_stuck(void **state G_GNUC_UNUSED)
{
    expect((struct health_report){.state = HEALTH_UP, .silent_ms = 2000}, HEALTH_UP, false, false,
           "not ready\nrelay: stuck for 2s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ready_needs_every_part),
        cmocka_unit_test(standby_is_ready_and_says_so),
        cmocka_unit_test(silent_part_is_stuck),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
