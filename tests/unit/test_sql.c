#include "db/sql.h"
#include "samples.h"

static void expect(char *quoted, const char *expected)
{
    assert_string_equal(quoted, expected);
    g_free(quoted);
}

static void test_quotes_and_backslashes_stay_text(void **state G_GNUC_UNUSED)
{
    expect(sql_identifier("Order \"Id\"\\"), "\"Order \"\"Id\"\"\\\"");
    expect(sql_literal("o'neil"), "'o''neil'");
    expect(sql_literal("a\\'"), "E'a\\\\'''");
    expect(sql_literal(""), "''");
    expect(sql_literal(NULL), "NULL");
}

static void test_array_tells_null_from_empty_and_from_the_word(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) array = g_string_new("{}");
    sql_array_add(array, slice_of(NULL));
    assert_string_equal(array->str, "{NULL}");
    sql_array_add(array, slice_of(""));
    sql_array_add(array, slice_of("NULL"));
    sql_array_add(array, slice_of("a,\"}\\"));
    assert_string_equal(array->str, "{NULL,\"\",\"NULL\",\"a,\\\"}\\\\\"}");
}

static void test_any_text_is_one_token(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SAMPLE_SEED);
    g_autoptr(GRegex) token = g_regex_new("^(\"([^\"]|\"\")*\""
                                          "|'([^'\\\\]|'')*'"
                                          "|E'([^'\\\\]|''|\\\\\\\\)*'"
                                          "|\\{\"([^\"\\\\]|\\\\[\"\\\\])*\"\\})\\z",
                                          0, 0, NULL);
    for (int round = 0; round < SAMPLE_ROUNDS; round++) {
        g_autofree char *text = sample_text(random, 30);
        g_autofree char *identifier = sql_identifier(text);
        g_autofree char *literal = sql_literal(text);
        g_autoptr(GString) array = g_string_new("{}");
        sql_array_add(array, slice_of(text));
        assert_true(g_regex_match(token, identifier, 0, NULL));
        assert_true(g_regex_match(token, literal, 0, NULL));
        assert_true(g_regex_match(token, array->str, 0, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_quotes_and_backslashes_stay_text),
        cmocka_unit_test(test_array_tells_null_from_empty_and_from_the_word),
        cmocka_unit_test(test_any_text_is_one_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
