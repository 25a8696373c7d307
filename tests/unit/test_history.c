#include "console/history.h"
#include "unit.h"

#include <math.h>

static void add(GArray *points, int64_t time_s, double value)
{
    struct point point = {time_s};
    for (int i = 0; i < SERIES_COUNT; i++)
        point.values[i] = value;
    history_add(points, &point);
}

static void expect(const GArray *points, guint most, const char *part)
{
    g_autoptr(GString) out = g_string_new(NULL);
    history_put(out, points, most);
    if (!strstr(out->str, part))
        fail_msg("%s lacks %s", out->str, part);
}

static void keeps_an_hour_in_steps_of_five_seconds(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct point));
    expect(points, 60, "\"time\":[],");
    for (int64_t time_s = 0; time_s < 7200; time_s++)
        add(points, time_s, 1);
    assert_int_equal(points->len, 720);
    expect(points, 720, "\"time\":[3604,3609,");
    expect(points, 2, "\"time\":[5399,7199]");

    add(points, 3610, 1);
    expect(points, 720, "\"time\":[3604,3609,3610]");
}

static void merges_rates_to_their_mean_and_the_rest_to_their_peak(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct point));
    const double values[] = {1, 4, NAN, 7, NAN, NAN};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        add(points, (int64_t)i * 10, values[i]);
    expect(points, 3, "\"published\":[2.50,7,null]");
    expect(points, 3, "\"backlog\":[4,7,null]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_an_hour_in_steps_of_five_seconds),
        cmocka_unit_test(merges_rates_to_their_mean_and_the_rest_to_their_peak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
