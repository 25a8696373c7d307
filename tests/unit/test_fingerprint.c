#include "inbox/store/fingerprint.h"
#include "unit.h"

static bool is_same(const char *left, const char *right)
{
    struct fingerprint prints[] = {fingerprint_of(slice_of(left)), fingerprint_of(slice_of(right))};
    return memcmp(&prints[0], &prints[1], sizeof *prints) == 0;
}

static void test_rewritten_json_is_the_same(void **state G_GNUC_UNUSED)
{
    const char *pairs[][2] = {
        {"{\"a\":1,\"b\":{\"c\":[],\"d\":null}}",
         " {\"b\": {\"d\": null, \"c\": [ ]},\n\"a\": 1}\n"},
        {"{\"a\":1,\"a\":2}", "{\"\\u0061\":2}"},
        {"\"é/😀\"", "\"\\u00E9\\/\\ud83d\\ude00\""},
        {"[1.50,100,0,0.001]", "[15e-1,1E+2,-0.0e9,1e-3]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        assert_true(is_same(pairs[i][0], pairs[i][1]));
}

static void test_anything_else_differs(void **state G_GNUC_UNUSED)
{
    const char *texts[] = {
        "",
        " ",
        "a",
        "a ",
        "\"a\"",
        "1",
        "-1",
        "10",
        "0.1",
        "\"1\"",
        "0",
        "null",
        "false",
        "true",
        "[]",
        "{}",
        "[[]]",
        "[1,2]",
        "[2,1]",
        "[[1],2]",
        "[[1,2]]",
        "[\"a\",\"b\"]",
        "[\"ab\"]",
        "{\"a\":1,\"b\":2}",
        "{\"a\":2,\"b\":1}",
        "{\"a\":null}",
        "12345678901234567890",
        "12345678901234567891",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(texts); j++)
            assert_int_equal(is_same(texts[i], texts[j]), i == j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rewritten_json_is_the_same),
        cmocka_unit_test(test_anything_else_differs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
