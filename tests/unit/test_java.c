#include "config/java.h"
#include "format/debezium/java_text.h"
#include "samples.h"

#include <float.h>
#include <math.h>

static void test_properties_read_as_in_java(void **state G_GNUC_UNUSED)
{
    g_autoptr(GHashTable) read = java_properties_parse("# comment \\\n! another\r\n"
                                                       "  a = 1\rb:2\nc 3 \n"
                                                       "long = one \\\r\n      two\n"
                                                       "path=C:\\\\x\\\\\n"
                                                       "k\\=ey=\\t\\u00e9\\uD83D\\uDE00\\.\n"
                                                       "bare\na=last\nend=\\");
    const char *expected[][2] = {{"a", "last"},       {"b", "2"},          {"c", "3 "},
                                 {"long", "one two"}, {"path", "C:\\x\\"}, {"k=ey", "\té😀."},
                                 {"bare", ""},        {"end", ""}};
    assert_int_equal(g_hash_table_size(read), G_N_ELEMENTS(expected));
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        assert_string_equal(g_hash_table_lookup(read, expected[i][0]), expected[i][1]);
}

static void test_jaas_options_may_be_quoted_in_any_way(void **state G_GNUC_UNUSED)
{
    const char *cases[][2] = {
        {"a.Module required username=\"password=no\" password=\"p;\\\"w\";", "p;\"w"},
        {"a.Module required\n  password = 'p w' ;", "p w"},
        {"a.Module required password=bare;", "bare"},
        {"a.Module required password=\"open", "open"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *password = java_jaas_option(cases[i][0], "password");
        assert_string_equal(password, cases[i][1]);
    }
    assert_null(java_jaas_option("a.Module required = username=u; password=late", "password"));
}

static void test_any_text_is_read_to_its_end(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autofree char *noise = sample_text(random, 20);
        g_autofree char *text = g_strconcat(noise, "\n\n\nlast=1", NULL);
        g_autoptr(GHashTable) read = java_properties_parse(text);
        assert_string_equal(g_hash_table_lookup(read, "last"), "1");
        assert_null(java_jaas_option(noise, "password"));
    }
}

static void test_doubles_print_as_in_java(void **state G_GNUC_UNUSED)
{
    const struct {
        double number;
        const char *text;
    } cases[] = {{0, "0.0"},
                 {-0.0, "-0.0"},
                 {1000, "1000.0"},
                 {1e7, "1.0E7"},
                 {0.001, "0.001"},
                 {0.00001, "1.0E-5"},
                 {0.1 + 0.2, "0.30000000000000004"},
                 {DBL_MAX, "1.7976931348623157E308"},
                 {DBL_TRUE_MIN, "4.9E-324"},
                 {-INFINITY, "\"-Infinity\""}};
    g_autoptr(GString) out = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        java_append_floating(g_string_truncate(out, 0), cases[i].number, false, true);
        assert_string_equal(out->str, cases[i].text);
    }
}

static void test_unscaled_decimals_are_shortest_twos_complement(void **state G_GNUC_UNUSED)
{
    const char *cases[][2] = {{"0.00", "AA=="},
                              {"1.27", "fw=="},
                              {"1.28", "AIA="},
                              {"-1.28", "gA=="},
                              {"-1.29", "/38="},
                              {"12.50", "BOI="},
                              {"18446744073709551616", "AQAAAAAAAAAA"}};
    g_autoptr(GString) out = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        java_append_unscaled(g_string_truncate(out, 0), slice_of(cases[i][0]));
        assert_string_equal(out->str, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_properties_read_as_in_java),
        cmocka_unit_test(test_jaas_options_may_be_quoted_in_any_way),
        cmocka_unit_test(test_any_text_is_read_to_its_end),
        cmocka_unit_test(test_doubles_print_as_in_java),
        cmocka_unit_test(test_unscaled_decimals_are_shortest_twos_complement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
