#include "base/cron.h"
#include "unit.h"

static int64_t seconds_of(const char *iso)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(iso, NULL);
    return g_date_time_to_unix(time);
}

static void expect_next(const char *schedule, const char *zone_name, const char *after,
                        const char *expected)
{
    struct cron cron;
    struct error err;
    if (!cron_parse(schedule, &cron, &err))
        fail_msg("%s: %s", schedule, err.text);
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(zone_name);
    g_autoptr(GDateTime) due =
        g_date_time_new_from_unix_utc(cron_next(&cron, zone, seconds_of(after)));
    g_autofree char *text = g_date_time_format_iso8601(due);
    if (strcmp(text, expected) != 0)
        fail_msg("%s after %s is %s, not %s", schedule, after, text, expected);
}

static void finds_the_next_time(void **state G_GNUC_UNUSED)
{
    /* All from Wednesday, 4 March 2026, 10:20:30. */
    static const char *const cases[][2] = {
        {"0 0 3 * * *", "2026-03-05T03:00:00Z"},
        {"0 3 * * *", "2026-03-05T03:00:00Z"},
        {" 0\t0  3 * * ? ", "2026-03-05T03:00:00Z"},
        {"* * * * * *", "2026-03-04T10:20:31Z"},
        {"30 20 10 * * *", "2026-03-05T10:20:30Z"},
        {"*/20 * * * * *", "2026-03-04T10:20:40Z"},
        {"0 5/30 * * * *", "2026-03-04T10:35:00Z"},
        {"0 0 6,9-17/4 * * *", "2026-03-04T13:00:00Z"},
        {"0 0 0 1 jan,Jul *", "2026-07-01T00:00:00Z"},
        {"0 0 0 * * MON-TUE", "2026-03-09T00:00:00Z"},
        {"0 0 0 * * 0", "2026-03-08T00:00:00Z"},
        {"0 0 0 * * 7", "2026-03-08T00:00:00Z"},
        {"0 0 0 * * SAT-SUN", "2026-03-07T00:00:00Z"},
        {"0 0 0 * * 7-1", "2026-03-08T00:00:00Z"},
        {"0 0 0 29 2 *", "2028-02-29T00:00:00Z"},
        {"0 0 0 L * *", "2026-03-31T00:00:00Z"},
        {"0 0 0 L-3 4 *", "2026-04-27T00:00:00Z"},
        {"0 0 0 LW 5 *", "2026-05-29T00:00:00Z"},
        {"0 0 0 15W * *", "2026-03-16T00:00:00Z"},
        {"0 0 0 1W 8 *", "2026-08-03T00:00:00Z"},
        {"0 0 0 * * 5L", "2026-03-27T00:00:00Z"},
        {"0 0 0 ? * FRI#2", "2026-03-13T00:00:00Z"},
        {"@hourly", "2026-03-04T11:00:00Z"},
        {"@weekly", "2026-03-08T00:00:00Z"},
        {"@yearly", "2027-01-01T00:00:00Z"},
        /* Spring wants both days to match, crontab either. */
        {"0 0 0 10 * FRI", "2026-04-10T00:00:00Z"},
        {"0 0 10 * FRI", "2026-03-06T00:00:00Z"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_next(cases[i][0], "UTC", "2026-03-04T10:20:30Z", cases[i][1]);
}

/* Central Europe's rules, spelled out so that the test needs no tzdata. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"

static void follows_the_zone(void **state G_GNUC_UNUSED)
{
    expect_next("0 0 3 * * *", BERLIN, "2026-01-10T12:00:00Z", "2026-01-11T02:00:00Z");
    expect_next("0 0 3 * * *", BERLIN, "2026-07-10T12:00:00Z", "2026-07-11T01:00:00Z");
    expect_next("0 0 3 * * MON", "+05:30", "2026-03-04T00:00:00Z", "2026-03-08T21:30:00Z");
}

static void skipped_time_runs_once_the_clocks_have_jumped(void **state G_GNUC_UNUSED)
{
    expect_next("0 30 2 * * *", BERLIN, "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z");
    expect_next("0 30 2 * * *", BERLIN, "2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z");
    expect_next("0 0 3 * * *", BERLIN, "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z");
}

static void repeated_time_runs_once(void **state G_GNUC_UNUSED)
{
    expect_next("0 30 2 * * *", BERLIN, "2026-10-24T12:00:00Z", "2026-10-25T00:30:00Z");
    expect_next("0 30 2 * * *", BERLIN, "2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z");
    expect_next("0 30 2 * * *", BERLIN, "2026-10-25T01:10:00Z", "2026-10-26T01:30:00Z");
    expect_next("0 0 3 * * *", BERLIN, "2026-10-24T12:00:00Z", "2026-10-25T02:00:00Z");
}

static void refuses_and_names_what_is_wrong(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"", "five or six"},
        {"0 0 3 * * * 2026", "not 7"},
        {"@reboot", "five or six"},
        {"60 * * * * *", "no second"},
        {"\v * * * * *", "no second"},
        {"0 0 24 * * *", "no hour"},
        {"0 0 99999999999999999999 * * *", "no hour"},
        {"0 0 5-3 * * *", "no hour"},
        {"0 */0 * * * *", "no minute"},
        {"0 1, * * * *", "no minute"},
        {"0 -1 * * * *", "no minute"},
        {"0 \xff * * * *", "no minute"},
        {"0 0 0 0 * *", "no day of the month"},
        {"0 0 0 L- * *", "no day of the month"},
        {"0 0 0 * MON *", "no month"},
        {"0 0 0 * * 8", "no day of the week"},
        {"0 0 0 * * FRI#6", "no day of the week"},
        {"0 0 0 30 2 *", "no date matches"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct cron cron;
        struct error err = {0};
        if (cron_parse(cases[i][0], &cron, &err) || !strstr(err.text, cases[i][1]))
            fail_msg("\"%s\" gave \"%s\"", cases[i][0], err.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_next_time),
        cmocka_unit_test(follows_the_zone),
        cmocka_unit_test(skipped_time_runs_once_the_clocks_have_jumped),
        cmocka_unit_test(repeated_time_runs_once),
        cmocka_unit_test(refuses_and_names_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
