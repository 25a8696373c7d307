#include "replication/timestamp.h"
#include "samples.h"

static int64_t parsed(const char *text)
{
    int64_t unix_us = 0;
    assert_true(timestamp_parse(slice_of(text), &unix_us));
    return unix_us;
}

static void test_each_form_that_postgresql_prints_is_read(void **state G_GNUC_UNUSED)
{
    assert_int_equal(parsed("1970-01-02"), G_TIME_SPAN_DAY);
    assert_int_equal(parsed("1970-01-01 00:00:01.12"), 1120000);
    assert_int_equal(parsed("1969-12-31 23:59:59.999999+00"), -1);
    assert_int_equal(parsed("1970-01-01 05:30:00+05:30"), 0);
    assert_int_equal(parsed("1970-01-01 00:00:00-00:00:28"), 28000000);
    assert_int_equal(parsed("0001-12-31 00:00:00+00 BC"), parsed("0001-01-01") - G_TIME_SPAN_DAY);
    assert_int_equal(parsed("10000-01-01"), parsed("9999-12-31") + G_TIME_SPAN_DAY);
}

static void test_anything_else_is_refused(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {NULL,         "",           "infinity",     "-infinity",
                           "2026-13-01", "2026-03-00", "04/03/2026",   "2026-03-04 ",
                           "2026-03",    " BC",        "999999-01-01", "2026-03-04 03:06:07+"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_false(timestamp_parse(slice_of(texts[i]), &(int64_t){0}));
}

static void test_any_time_agrees_with_glib(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        int64_t unix_s = (int64_t)g_rand_double_range(random, -3e10, 25e10);
        int micros = g_rand_int_range(random, 0, G_USEC_PER_SEC);
        g_autoptr(GTimeZone) zone = g_time_zone_new_offset(g_rand_int_range(random, -48, 57) * 900);
        g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(unix_s);
        g_autoptr(GDateTime) exact = g_date_time_add(utc, micros);
        g_autoptr(GDateTime) local = g_date_time_to_timezone(exact, zone);
        g_autofree char *text = g_date_time_format(local, "%F %T.%f%:z");
        assert_int_equal(parsed(text), unix_s * G_USEC_PER_SEC + micros);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_form_that_postgresql_prints_is_read),
        cmocka_unit_test(test_anything_else_is_refused),
        cmocka_unit_test(test_any_time_agrees_with_glib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
